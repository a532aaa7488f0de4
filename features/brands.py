"""Which well-known brand a name claims, or a domain imitates."""

import re
from functools import lru_cache
from itertools import islice

from ..mail.domains import is_under, owner, registered
from ..tables import table
from .lookalikes import skeleton

# Names that phishing borrows. A domain counts as the brand's own if it is registered under the
# brand's name, or under one of the others listed with it.
BRANDS: dict[str, tuple[str, ...]] = {
    "adobe": ("adobesign", "echosign"),
    "airbnb": (),
    "amazon": ("amazonaws", "amazonses", "aws", "audible", "primevideo"),
    "americanexpress": ("aexp", "amex"),
    "bankofamerica": ("bofa",),
    "barclays": ("barclaycard",),
    "binance": (),
    "citibank": ("citi",),
    "coinbase": (),
    "costco": (),
    "dhl": (),
    "docusign": (),
    "dropbox": ("dropboxmail",),
    "ebay": (),
    "facebook": ("facebookmail", "fb", "meta"),
    "fedex": (),
    "google": ("googlemail", "googlegroups", "googleapis", "youtube"),
    "hsbc": (),
    "icloud": ("apple",),
    "instagram": ("facebookmail",),
    "linkedin": (),
    "mcafee": (),
    "metamask": (),
    "microsoft": ("microsoftonline", "office", "office365", "azure", "sharepointonline"),
    "netflix": (),
    "paypal": ("paypalobjects",),
    "santander": (),
    "spotify": ("spotifymail",),
    "usps": (),
    "walmart": (),
    "wellsfargo": ("wf",),
    "wetransfer": (),
    "whatsapp": (),
}
_SURNAMES = ("mcafee", "santander")
_LONG_NAME = 9  # letters
_SKELETONS = {skeleton(brand): brand for brand in BRANDS}
_LONG = [shape for shape in _SKELETONS if len(shape) >= _LONG_NAME]
_ENDS = {end for shape in _LONG for end in (shape[:3], shape[-3:])}
_WORDS = re.compile(r"[^\W_]+")


def _is_brands_own(host: str, brand: str) -> bool:
    """Its name under a country's suffix is taken as its own, but not under one that is abused."""
    holder, _, suffix = registered(host).partition(".")
    if holder != brand and holder not in BRANDS[brand]:
        return False
    usual = suffix in ("com", "net", "org") or len(suffix.rpartition(".")[2]) == 2
    return registered(host) in table("known_domains") or (
        usual and not is_under(host, "abused_suffixes")
    )


@lru_cache(1024)
def claimed_brand(name: str, host: str) -> str:
    """A brand anywhere in a display name, unless the host is the own of one that it names."""
    shapes = [skeleton(word[0][:40]) for word in islice(_WORDS.finditer(name), 20)]
    runs = ("".join(shapes[at : at + size]) for at in range(len(shapes)) for size in (1, 2, 3))
    brands = [_SKELETONS[run] for run in runs if run in _SKELETONS]
    if len(shapes) == 2 and _SKELETONS.get(shapes[1]) in _SURNAMES:
        return ""
    if not brands or any(_is_brands_own(host, brand) for brand in brands):
        return ""
    return brands[0]


def _one_slip_from(shape: str) -> str:
    # A slip leaves the first three letters or the last three as they were.
    if shape[:3] not in _ENDS and shape[-3:] not in _ENDS:
        return ""
    from rapidfuzz.distance import OSA  # slow to load, and seldom needed

    return next((_SKELETONS[known] for known in _LONG if OSA.distance(shape, known) <= 1), "")


def as_shown(label: str) -> str:
    """A label of a host name in the letters that a reader sees."""
    if label.startswith("xn--") and label.isascii():
        return label[4:].encode().decode("punycode", "replace")
    return label


@lru_cache(4096)
def imitated_brand(host: str) -> str:
    """The brand that a host name is made to look like: paypa1.com, paypal.com.example.net."""
    holder = owner(host)
    if holder in BRANDS:
        return "" if _is_brands_own(host, holder) else holder
    for label in host.removesuffix(registered(host)).split(".com.")[:-1]:
        if (brand := label.rpartition(".")[2]) in BRANDS:
            return brand
    for word in as_shown(holder).split("-"):
        shape = skeleton(word)
        brand = _SKELETONS.get(shape, "")
        # One slip counts only in a long name: in a short one it often gives another real word.
        if not brand and len(shape) >= _LONG_NAME - 1:
            brand = _one_slip_from(shape)
        if len(brand) > 5 and word != brand:
            return brand
    return ""
