"""How a file that holds others is known: by its first bytes, a mark within it, or its name."""

import re

FORMAT = re.compile(
    rb"(?s)(?P<tar>(?!PK\x03\x04|Rar!|\x1f\x8b).{257}ustar[ \0])|(?P<gzip>\x1f\x8b\x08)"
    rb"|(?P<bzip2>BZh[1-9]1AY)|(?P<xz>\xfd7zXZ\0)|(?P<ole>\xd0\xcf\x11\xe0)|(?P<tnef>x\x9f>\x22)"
    rb"|(?P<uuencoded>begin [0-7]{3,4} )"
    # cab, ace, arj, lzh, zstd, lz4, lzip, compress, cpio, deb, rpm, xar, wim, vhd and vhdx
    rb"|(?P<other>MSCF\0|.{7}\*\*ACE\*\*|\x60\xea.[\0-\x0a]\x1e|..-lh[0-7d]-|\(\xb5/\xfd|\x04\x22M\x18"
    rb"|LZIP\x01|\x1f\x9d\x90|07070[127][0-9A-Fa-f]{70}|!<arch>\ndebian|\xed\xab\xee\xdb|xar!\0"
    rb"|MSWIM\0|conectix\0|vhdxfile)"
)
# zip, 7z and rar are opened whatever stands before them, as a self-extractor's program does.
ANYWHERE = re.compile(rb"(?s)PK(?:\x03\x04.\0|\x05\x06\0\0)|7z\xbc\xaf'\x1c|Rar!\x1a\x07[\0\x01]")
ARCHIVE_NAME = re.compile(
    r"(?i)\.(?:(?P<held>zipx?|7z|rar|sfx|(?P<mail>eml))|tar|t?[gx]z|t?bz2?|ace|arj|cab|lzh|lha|t?zst"
    r"|lz4?|lzma|cpio|iso|img|udf|vhdx?|dmg|wim|msg)[. ]*+\Z"
)
