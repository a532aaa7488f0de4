"""The target for attached files: any bytes give a listing, and no prefix hides a zip file."""

from mailsift.features.files import file_signals
from mailsift.mail.attached import attached_files
from mailsift.mail.mime import Message
from tests.support.made_files import carrying, rar_of, tar_of, winmail_of, zip_of

from .target import ROOT, dice, stretched, target

ZIP = zip_of({"run.exe": b"nothing"})


def _seeds():
    files = {"a.txt": b"nothing", "d" * 120 + "/b.zip": ZIP}
    return [
        *(path.read_bytes() for path in sorted(ROOT.glob("tests/data/archives/*.7z"))),
        *(tar_of(files, compression)[:4096] for compression in ("", "gz", "bz2", "xz")),
        *(zip_of(files, method) for method in (0, 8)),
        rar_of("a.exe", comment=True),
        winmail_of("a.zip", ZIP),
        carrying("a.zip", ZIP),
        b"begin 644 a\n!80\n`\nend\n",
    ]


@target(_seeds, b"PK\3\4|PK\1\2|PK\5\6|Rar!\x1a\7\1\0|ustar\0| path=|\xd0\xcf\x11\xe0|.zip|.eml")
def archives(data):
    name = dice(data).choice(["a", "a.zip", "a.docx", "a.eml", "a.gz"])
    for content in (data, stretched(data, 20_000)):
        files = attached_files(Message(carrying(name, content)))
        file_signals(files)
        assert all(0 < len(each) <= 255 and "/" not in each for each in files[0].inside.names)
    inside = attached_files(Message(carrying(name, data + ZIP)))[0].inside
    assert "run.exe" in inside.names or not inside.complete
