"""The parts of a message: their types and encodings, and what its files are and pose as."""

from ..mail.attached import File, attached_files
from ..mail.content import Content
from ..mail.mime import Message
from .body import split_words
from .groups import Sample
from .markup import FEW_WORDS
from .routing import MASK_DIGITS


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# What a double click runs or mounts. It opens .py, .sh, .c and .patch in an editor, as a rule.
_SCRIPTS = _set("bat cmd jar js ps1 reg url vbs")  # these also lie about in source trees
_PROGRAMS = _SCRIPTS | _set(
    "apk appinstaller application appref-ms appx cpl chm dmg exe gadget hta img iqy iso jnlp jse "
    "library-ms lnk mht mhtml msc msi msix msp pif rdp scf scr sct search-ms settingcontent-ms "
    "slk vbe vhd vhdx wsc wsf wsh xll"
)
_WITH_MACROS = _set("docm dotm one potm ppam ppsm pptm xlam xlsm xltm")
_PROGRAM_TYPES = _set(
    "application/hta application/java-archive application/javascript application/x-javascript "
    "application/vnd.android.package-archive application/vnd.microsoft.portable-executable "
    "application/x-dosexec application/x-java-archive application/x-mimearchive "
    "application/x-ms-shortcut application/x-msdos-program application/x-msdownload "
    "application/x-msi"
)
_PAGES = _set("htm html shtm shtml svg svgz xht xhtml")
_ARCHIVES = _set("7z ace arj cab rar zip")
_DOCUMENTS = _set("doc docx odt pdf ppt pptx rtf xls xlsx")
_HARMLESS = _DOCUMENTS | _set("gif jpeg jpg mp3 mp4 png txt wav")
_RIGHT_TO_LEFT_OVERRIDE = "\u202e"
_SOURCE_TREE = 10  # files in an archive, from which on a script among them is nothing odd


def _extensions(name: str) -> tuple[str, str]:
    """The type that a name shows where the last extension is hidden, and its real type."""
    # Windows drops the dots and spaces at the end of a name.
    pieces = [piece.strip(" \t\xa0\u2800_") for piece in name.lower().rstrip(". ").split(".")[1:]]
    shown, real = ["", "", *filter(None, pieces)][-2:]
    return shown, real


def _is_windows_program(head: bytes) -> bool:
    header = int.from_bytes(head[60:64], "little")
    return head.startswith(b"MZ") and head.startswith(b"PE\0\0", header)


def _signals_of_name(name: str, among: int = 1) -> list[str]:
    shown, real = _extensions(name)
    signals = ["ATTACHMENT_DISGUISED"] if _RIGHT_TO_LEFT_OVERRIDE in name else []
    if real in _PROGRAMS and shown in _HARMLESS:
        # A saved web page takes its name from its title, so it is no more than a page that poses.
        posing = "PAGE_POSES_AS_DOCUMENT" if real.startswith("mht") else "PROGRAM_POSES_AS_DOCUMENT"
        if among < _SOURCE_TREE or real not in _SCRIPTS or shown in _DOCUMENTS:
            signals += ("ATTACHED_PROGRAM", "ATTACHMENT_DISGUISED", posing)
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
    name, kind = file.part.filename, file.part.kind
    real = _extensions(name)[1]
    signals = _signals_of_name(name)
    if _is_windows_program(file.head):
        signals.append("ATTACHED_PROGRAM")
        if real in _HARMLESS:
            signals += ("ATTACHMENT_DISGUISED", "PROGRAM_POSES_AS_DOCUMENT")
    elif kind in _PROGRAM_TYPES and not real:  # mailers give these types to much else that is named
        signals.append("ATTACHED_PROGRAM")
    if file.inside.encrypted:
        signals.append("ARCHIVE_ENCRYPTED")
    found = dict.fromkeys(signals, name or kind)
    for inner in file.inside.names:
        for signal in _signals_of_name(inner, len(file.inside.names)):
            found.setdefault(signal, f"{inner} in {name or kind}")
    return found


def add_files(sample: Sample, message: Message) -> dict[str, str]:
    """Returns the signals that take no part in pairs, for the caller to raise after those."""
    files = message.once("file signals", lambda: [*map(_signals_of_file, attached_files(message))])
    found = {name: example for signals in files for name, example in signals.items()}
    for name in [name for name in found if name.startswith("ATTACH")]:
        sample.signals[name] = found.pop(name)
    return found


def add_attachments(sample: Sample, message: Message, content: Content) -> None:
    tokens = [f"words{len(content.text).bit_length()}"]
    for part in message.parts:
        kind = part.kind[:60]
        tokens += (kind, f"{kind};{part.encoding[:20]}", f"charset={part.charset[:20]}")
        tokens += (f"{kind}>{child.kind[:60]}" for child in part.children)
    for part in content.attachments:
        *stems, extension = (piece.strip() for piece in part.filename[-200:].lower().split("."))
        tokens.append(f"file.{extension[:10]}" if stems else "file")
        words = split_words(" ".join(stems))[:5]
        tokens += (f"name:{word.translate(MASK_DIGITS).decode()}" for word in words)
    if content.attachments and len(content.text) < FEW_WORDS:
        sample.signals["ATTACHMENT_ONLY"] = ""
    sample.add_tokens("STRUCTURE", tokens)
