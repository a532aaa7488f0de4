"""What a message's files are, and what they pose as."""

from collections.abc import Sequence

from ..mail.attached import File


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# What a double click runs or mounts. It opens .py, .sh, .c and .patch in an editor, as a rule.
_SCRIPTS = _set("bat cmd img jar js ps1 reg url vbs vhd")  # these also lie about in source trees
_PROGRAMS = _SCRIPTS | _set(
    "apk appinstaller application appref-ms appx cpl chm dmg exe gadget hta iqy iso jnlp jse "
    "library-ms lnk msc msi msix msp pif rdp scf scr sct search-ms settingcontent-ms "
    "slk vbe vhdx wsc wsf wsh xll"
)
_WITH_MACROS = _set("docm dotm one potm ppam ppsm pptm xlam xlsm xltm")
_PROGRAM_TYPES = _set(
    "application/hta application/java-archive application/javascript application/x-javascript "
    "application/vnd.android.package-archive application/vnd.microsoft.portable-executable "
    "application/x-dosexec application/x-java-archive "
    "application/x-ms-shortcut application/x-msdos-program application/x-msdownload "
    "application/x-msi"
)
_PAGES = _set("htm html mht mhtml shtm shtml svg svgz xht xhtml")
_ARCHIVES = _set("7z ace arj cab rar zip")
_DOCUMENTS = _set("doc docx odt pdf ppt pptx rtf xls xlsx")
_HARMLESS = _DOCUMENTS | _set("gif jpeg jpg mp3 mp4 png txt wav")
_SHORTCUT = bytes.fromhex("4c000000 01140200 00000000 c0000000 00000046")  # MS-SHLLINK, 2.1
_ONENOTE = bytes.fromhex("e4525c7b 8cd8a74d aeb15378 d02996d3")  # MS-ONESTORE, 2.3.1
_RIGHT_TO_LEFT_OVERRIDE = "\u202e"
_SOURCE_TREE = 10  # files in an archive, from which on a script among them is nothing odd


def _extensions(name: str) -> tuple[str, str]:
    """The type that a name shows where the last extension is hidden, and its real type."""
    # Windows drops the dots and spaces at the end of a name.
    pieces = [piece.strip(" \t\xa0\u2800_") for piece in name.lower().rstrip(". ").split(".")[1:]]
    shown, real = ["", "", *filter(None, pieces)][-2:]
    return shown, real


def _is_program(head: bytes) -> bool:
    if head.startswith((_SHORTCUT, _ONENOTE)):
        return True
    header = int.from_bytes(head[60:64], "little")
    return head.startswith(b"MZ") and head.startswith(b"PE\0\0", header)


def _signals_of_name(name: str, among: int = 1) -> list[str]:
    shown, real = _extensions(name)
    signals = ["ATTACHMENT_DISGUISED"] if _RIGHT_TO_LEFT_OVERRIDE in name else []
    if real in _PROGRAMS and shown in _HARMLESS:
        if among < _SOURCE_TREE or real not in _SCRIPTS or shown in _DOCUMENTS:
            signals += ("ATTACHED_PROGRAM", "ATTACHMENT_DISGUISED", "PROGRAM_POSES_AS_DOCUMENT")
    elif real in _PROGRAMS or real in _WITH_MACROS:
        if among < _SOURCE_TREE or real not in _SCRIPTS:
            signals.append("ATTACHED_PROGRAM")
    elif real in _PAGES and among < _SOURCE_TREE:
        signals.append("ATTACHED_PAGE")
        if shown in _DOCUMENTS:
            signals.append("PAGE_POSES_AS_DOCUMENT")
    elif real in _ARCHIVES:
        signals.append("ATTACHED_ARCHIVE")
    return signals


def _signals_of_file(file: File) -> dict[str, str]:
    name, media_type = file.part.filename, file.part.media_type
    real = _extensions(name)[1]
    is_vhdl = real == "vhd" and b"\0" not in file.head  # source code, and no disk image
    signals = [] if is_vhdl else _signals_of_name(name)
    if _is_program(file.head):
        signals.append("ATTACHED_PROGRAM")
        if real in _HARMLESS:
            signals += ("ATTACHMENT_DISGUISED", "PROGRAM_POSES_AS_DOCUMENT")
    elif media_type in _PROGRAM_TYPES and not real:  # mailers give them to much else that is named
        signals.append("ATTACHED_PROGRAM")
    elif media_type == "application/x-mimearchive" and not real:
        signals.append("ATTACHED_PAGE")
    if file.inside.macros:
        signals.append("ATTACHED_PROGRAM")
    if file.inside.encrypted:
        signals.append("ARCHIVE_ENCRYPTED")
    found = dict.fromkeys(signals, name or media_type)
    for inner in file.inside.names:
        for signal in _signals_of_name(inner, len(file.inside.names)):
            found.setdefault(signal, f"{inner} in {name or media_type}")
    return found


def file_signals(files: Sequence[File]) -> dict[str, str]:
    """Each signal that the files raise, with an example to quote."""
    return {name: example for file in files for name, example in _signals_of_file(file).items()}
