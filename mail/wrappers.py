"""The target behind a link that a mail gateway or a redirector has wrapped.

A wrapper counts only on its real host, or any site could pose as one and name a harmless target.
Nothing is fetched, and nothing here raises.
"""

import re
from base64 import urlsafe_b64decode
from collections.abc import Callable
from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase, digits
from urllib.parse import unquote

from .hostnames import host_of

MAX_NESTING = 8
_LONGEST = 8192  # characters of a link that are read

_Decoder = Callable[[str], str]  # from what follows the host to the target, or to ""
_BASE64 = f"{ascii_uppercase}{ascii_lowercase}{digits}-_"
_AFTER_HOST = re.compile(r"https?://[^/\\?#]*(.*)", re.I | re.S)
_ONE_SLASH = re.compile(r"^(https?:)/(?!/)", re.I)
_HOST = re.compile(r"://([\w.-]{1,80})")
_PROOFPOINT_3 = re.compile(r"/v3/__(.+?)(?:__;([\w-]*)|$)", re.A)
_PROOFPOINT_MARK = re.compile(r"\*(?:\*([\w-]))?", re.A)
_PROOFPOINT_2 = str.maketrans("-_", "%/")


def _from_base64(text: str) -> str:
    try:
        return urlsafe_b64decode(f"{text}==").decode(errors="replace")
    except ValueError:
        return ""


def _escaped(pattern: str, then: _Decoder = str) -> _Decoder:
    """For a target with percent escapes, which the pattern's group finds."""
    compiled = re.compile(pattern)
    return lambda rest: then(unquote(match[1])) if (match := compiled.match(rest)) else ""


def _parameter(path: str, name: str, then: _Decoder = str) -> _Decoder:
    return _escaped(rf"{path}\?(?:[^#]*?&(?:amp;)?)??(?:{name})=([^&#]+)", then)


def _proofpoint_3(rest: str) -> str:
    """A * stands for one character, and ** for a run of bytes. They follow the link in base64."""
    if not (match := _PROOFPOINT_3.match(rest)):
        return ""
    taken = iter(_from_base64(match[2] or ""))

    def restore(mark: re.Match[str]) -> str:
        run, size = "", _BASE64.index(mark[1]) + 2 if mark[1] else 1
        while len(run.encode()) < size and (character := next(taken, "")):
            run += character
        return run

    return _PROOFPOINT_MARK.sub(restore, match[1])


_PROOFPOINT = (
    _proofpoint_3,
    _parameter("/v2/url", "u", lambda target: unquote(target.translate(_PROOFPOINT_2))),
    _parameter("/v1/url", "u"),
)
_CHECK_POINT = (_escaped(r"/v2/(?:r\d\d/)?___(.+?)___\."),)
# These hosts serve nothing but wrapped links, so one that cannot be read says nothing of its own.
_GATEWAYS: dict[str, tuple[_Decoder, ...]] = {
    r"[\w-]+\.safelinks\.protection\.(?:outlook\.com|office365\.us)": (
        _parameter(r"[/\w.-]*", "url"),
    ),
    r"urldefense(?:\.proofpoint)?\.(?:com|us)": _PROOFPOINT,
    r"linkprotect\.cudasvc\.com": (_parameter("/url", "a"),),
    r"secure-web\.cisco\.com": (_escaped(r"/[^/]+/(.+)"),),
    r"[\w-]+\.protection\.sophos\.com": (_parameter("/?", "u", _from_base64),),
    r"(?=[\w-]*?(?:ctp|urlprotect|check))[\w.-]*\.trendmicro\.com": (
        _parameter("/wis/clicktime/v1/query", "url"),
    ),
    r"clicktime\.symantec\.com": (_parameter(r"/[^?]*", "u"),),
    r"protect\d?\.fireeye\.com": (_parameter("(?:/v1)?/url", "u"),),
    r"protect\.checkpoint\.com|url\.avanan\.click": _CHECK_POINT,
    r"urlsand\.esvalabs\.com": (_parameter("/?", "u"),),
    r"linklock\.titanhq\.com": (_parameter("/analyse", "url"),),
    # Mimecast's `domain` parameter is only a caption, which anyone can change.
    r"protect-\w+\.mimecast\.com|url\.[\w.]+\.mimecastprotect\.com": (),
    r"atpscan\.global\.hornetsecurity\.com|link\.edgepilot\.com": (),
}
_REDIRECTORS: dict[str, tuple[_Decoder, ...]] = {
    r"(?:www\.|maps\.|images\.)?google\.(?:com|(?:com?\.)?[a-z]{2})": (
        _parameter("/url", "q"),
        _parameter("/url", "url"),
        _escaped(r"/amp/(?:s/)?(.+)", "https://{}".format),
    ),
    r"(?:www\.)?youtube\.com": (_parameter("/redirect", "q"),),
    r"(?:l|lm|www)\.facebook\.com|l\.instagram\.com": (_parameter(r"/(?:l\.php)?", "u"),),
    r"www\.linkedin\.com": (_parameter("/(?:redir/redirect|safety/go)/?", "url"),),
    r"www\.bing\.com": (_parameter("/ck/a", "u", lambda target: _from_base64(target[2:])),),
    r"slack-redir\.net": (_parameter("/link", "url"),),
}
_GATEWAY = re.compile("|".join(_GATEWAYS))
_WRAPPERS = {**_GATEWAYS, **_REDIRECTORS}
_WRAPPER = re.compile("|".join(f"({host})" for host in _WRAPPERS))
_DECODERS = [*_WRAPPERS.values()]
_IN_TEXT = re.compile(
    rf"https?://(?=[\w.-]{{1,80}}[/?:])(?:{'|'.join(_WRAPPERS)})[/?:][^\s<>\"\]]*"
)


@lru_cache(4096)
def _decoders(host: str) -> tuple[_Decoder, ...]:
    match = _WRAPPER.fullmatch(host)
    return _DECODERS[match.lastindex - 1] if match and match.lastindex else ()


def is_wrapper(host: str) -> bool:
    return bool(_decoders(host)) or is_gateway(host)


@lru_cache(4096)
def is_gateway(host: str) -> bool:
    """A link that is still on such a host when it has been unwrapped hides its target."""
    return bool(_GATEWAY.fullmatch(host))


def unwrap(link: str) -> str:
    """The innermost target that can be read; the link itself if it wraps none."""
    for _ in range(MAX_NESTING):
        decoders = _decoders(host_of(link))
        if not decoders or not (rest := _AFTER_HOST.match(link[:_LONGEST])):
            break
        targets = (decode(rest[1]).strip() for decode in decoders)
        if not (target := next(filter(host_of, targets), "")):
            break
        link = _ONE_SLASH.sub(r"\1//", target)  # gateways fold the two into one
    return link


def _unwrap_match(match: re.Match[str]) -> str:
    link = match[0].rstrip(".,;:)'")
    target = unwrap(link)
    if is_gateway(host := host_of(target)):
        target = f"https://{host}/"
    # Escaped spaces must not turn a part of the link into words of the message.
    return "%20".join(target.split()) + match[0][len(link) :]


def unwrap_text(text: str) -> str:
    """The text as its author wrote it, with each target in the place of its wrapper."""
    wrapped = any(map(is_wrapper, set(_HOST.findall(text))))
    return _IN_TEXT.sub(_unwrap_match, text) if wrapped else text
