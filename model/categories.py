"""The built-in tagger: a guess at a spam's category, from its words and signals.

It is asked only about mail that is known to be spam, and has no say in a score. The word lists
are English. A category needs several words, or one that leaves no doubt; else it is "other".
"""

from ..features.groups import Sample

OTHER = "other"
_ENOUGH = 4  # points

# For each category, the words that are worth 4 points, 2 points and 1 point.
_WORDS = {
    "pharmacy": (
        "viagra cialis levitra xanax valium phentermine tramadol vicodin ambien xenical propecia "
        "sildenafil tadalafil hoodia anatrim hgh meridia",
        "pharmacy pharmacies pills pill meds medications medication prescription prescriptions "
        "drugstore erection erections erectile impotence enlargement penis herbal ejaculation",
        "drugs generic doctor doctors enlarge inches tablets tabs dose diet weight fat pounds "
        "canadian discreet supplement aging potency medicine",
    ),
    "phishing": (
        "",
        "verify suspended suspension deactivated deactivation unauthorized reactivate password "
        "paypal revalidate quota",
        "account login verification confirm security locked restricted expire expires expired "
        "mailbox banking billing identity validate restore",
    ),
    "fake-goods": (
        "replica replicas rolex",
        "watches handbags vuitton gucci cartier breitling oakley oem photoshop autocad diploma "
        "diplomas timepieces",
        "luxury designer omega prada chanel sunglasses adobe acrobat macromedia corel microsoft "
        "software norton systemworks retail",
    ),
    # A missed adult spam is priced high, so no single word is enough.
    "adult": (
        "",
        "porn porno pornstar pornstars xxx slut sluts whore whores pussy blowjob blowjobs cumshot "
        "cumshots milf milfs horny hardcore nude naked fucked fucking tits orgy incest anal "
        "gangbang lesbian lesbians erotic fetish bestiality",
        "sex sexy adult teen teens babes girls webcam cams amateur cum cock cocks fuck pics",
    ),
    "advance-fee": (
        "",
        "beneficiary kin barrister consignment inheritance deceased nigeria lagos abacha lottery "
        "compensation winnings modalities",
        "million transfer fund funds confidential confidentiality transaction foreign assistance "
        "sum late bank proposal deposited widow claims",
    ),
}
CATEGORIES = (*_WORDS, OTHER)

_POINTS = {
    word.encode(): (category, points)
    for category, lists in _WORDS.items()
    for words, points in zip(lists, (4, 2, 1), strict=True)
    for word in words.split()
}
_POSING = ("NAME_POSES_AS_BRAND", "LOOKALIKE_SENDER", "LINK_LOOKALIKE", "LINK_TEXT_MISMATCH")


def guess_category(sample: Sample) -> str:
    """One of CATEGORIES."""
    words = {word.lower() for word in sample.tokens.get("WORDS", ())}
    found = [_POINTS[word] for word in words & _POINTS.keys()]
    totals = dict.fromkeys(_WORDS, 0)
    for category, points in found:
        totals[category] += points
    if any(name in sample.signals for name in _POSING):
        totals["phishing"] += 2
    telling = {category for category, points in found if points > 1}
    # Only advance fee is told by common words alone. Potency pills borrow pornography's words.
    if totals["advance-fee"] >= 1.5 * _ENOUGH:
        telling.add("advance-fee")
    if totals["pharmacy"] >= 3:
        telling.discard("adult")
    likely = [
        category for category in _WORDS if category in telling and totals[category] >= _ENOUGH
    ]
    return max(likely, key=totals.__getitem__, default=OTHER)
