"""Every number of points that was chosen by hand and not learned, each with its reason.

A point doubles the odds that a message is spam.
"""

# Where a signal starts. This stands in for experience while there is little mail, and training
# then moves it. A signal that is not listed starts at 0.
STARTING_POINTS = {
    # Small, since honest servers are often set up carelessly too.
    "NO_REVERSE_NAME": 0.4,
    "DYNAMIC_NAME": 0.7,
    "HELO_MISMATCH": 0.2,
    "HELO_NOT_A_HOST": 0.5,
    "BROKEN_CHAIN": 0.2,
    "FORGED_HOP": 0.5,
    "CLOCK_JUMP": 0.3,
    "BAD_DATE": 0.7,
    # Half as much, since the hop behind a list or forwarder is only hearsay.
    "EARLIER_NO_REVERSE_NAME": 0.2,
    "EARLIER_DYNAMIC_NAME": 0.3,
    "EARLIER_HELO_NOT_A_HOST": 0.2,
    # Habits of spam that honest writers have now and then.
    "REPLY_TO_FREEMAIL": 0.5,
    "FREEMAIL_FROM_ELSEWHERE": 0.5,
    "NO_SENDER": 0.5,
    "FROM_IS_TO": 0.2,
    "NO_VISIBLE_RECIPIENT": 0.2,
    "FALSE_REPLY": 0.2,
    "URGENT": 0.3,
    "SUBJECT_CAPITALS": 0.5,
    "SUBJECT_GAP": 0.7,
    "TEXT_CAPITALS": 0.3,
    "TEXT_EXCLAIMS": 0.2,
    "PUNCTUATION_RUN": 0.2,
    "IMAGE_ONLY": 0.5,
    "PARTS_DIFFER": 0.3,
    "LINK_TO_ADDRESS": 0.7,
    "LINK_ONLY": 0.2,
    # Deceptions that also come about by accident, or through click tracking.
    "NAME_POSES_AS_ADDRESS": 1.0,
    "DISGUISED_WORD": 1.0,
    "HIDDEN_TEXT": 1.0,
    "LINK_TEXT_MISMATCH": 0.7,
    "LINK_WITH_USER": 1.0,
    # Seldom honest, and harmful when not, but never enough by themselves.
    "NAME_POSES_AS_BRAND": 2.0,
    "LOOKALIKE_SENDER": 2.0,
    "LINK_LOOKALIKE": 2.0,
    "ATTACHED_PROGRAM": 2.0,
    # Done only to get past a filter or a reader, so they must outweigh what they hide.
    "ATTACHMENT_DISGUISED": 3.0,
    "DISGUISED_TEXT": 4.0,
    "PAST_SCAN_LIMIT": 4.0,
    # The usual form of a false login page, but a document that was exported is named so too.
    "PAGE_POSES_AS_DOCUMENT": 6.0,
    # It keeps virus scanners out, but payslips are sent that way too.
    "ARCHIVE_ENCRYPTED": 1.5,
    # Our own domain in From, with a likely excuse, such as a list, a service or a web host.
    "OWN_DOMAIN_UNVOUCHED": 0.5,
    # Good signs that any sender can produce, so none is worth much.
    "SENT_FROM_HOME": -0.7,
    "SENT_BY_ENVELOPE_DOMAIN": -0.3,
    "IS_REPLY": -0.5,
    "QUOTES_MAIL": -0.3,
    "LINK_HOME": -0.5,
    "FROM_AUTHENTICATED": -0.7,  # a pass of SPF or DKIM alone is no commoner in good mail
    # A signature that nobody checked is one of those, and training cannot make it worth more.
    "KNOWN_SENDER_UNVERIFIED": -2.0,
    # A verified one is hard to come by: only mail from inside that domain has it.
    "KNOWN_SENDER_VERIFIED": -5.0,
    # No public mail comes with DNS results. Neglect counts little,
    "REVERSE_NAME_UNCONFIRMED": 1.0,
    "HELO_UNKNOWN": 0.5,
    "SPF_NONE": 0.5,
    "SPF_BROKEN": 0.3,
    # a sender who cannot be answered counts more,
    "SENDER_DOMAIN_MISSING": 2.5,
    "SENDER_DOMAIN_NULL_MX": 2.0,
    # and a domain that disowns the mail counts as firmly as it says so. Forwarding does that too.
    "SPF_SOFTFAIL": 1.0,
    "SPF_FAIL": 2.0,
    "DMARC_FAIL": 1.0,
    "DMARC_ENFORCED_FAIL": 3.0,
    # The admin chose the lists, which rest on far more mail than any one site sees.
    "CLIENT_BLOCKLISTED": 6.0,
    "CLIENT_SHOULD_NOT_SEND": 3.0,
    "CLIENT_ALLOWLISTED": -2.0,
    "LINK_BLOCKLISTED": 5.0,
}

# Training may not move these, or forging them would come to pay.
FIXED_SIGNALS = ("KNOWN_SENDER_UNVERIFIED",)

# The second look. The worst passage of honest mail is worse than its opening too.
PASSAGE_HANDICAP = 3.0
# Mail that scores this already is spam at any sensible threshold, so it is spared the work.
SURELY_SPAM = 15.0
# Nor is the main text read again if all else comes to less than this. 19 in 20 spam texts earn
# under 13 points, so nearly all such mail would pass with its spam in the open.
BEYOND_ANY_TEXT = -7.0
# A text earns about this many times the points of its words. A passage that would leave the
# score below 0 by this estimate is not scored.
TEXT_BY_WORDS = 2.0
# Nor is one whose words weigh less than this more than the opening's: it cannot make up for the
# handicap. On training mail this spares half of the passages, of which 1 in 50 would count at all.
PASSAGE_LEAD = 0.75
# A plain version that agrees with the page is scored only if the words that it adds weigh this.
TELLING_WORDS = 1.0

# PDFs and images are opened for mail that scores from this up to SURELY_SPAM without them. An
# innocent note from a sound server may score -8; below that, much else speaks for the mail.
SURELY_GOOD = -10.0
# A link that no filter was meant to read, and nothing else. A friend may pass on a ticket that way,
# so it is not enough by itself.
QR_CODE_ONLY = 4.0

# The least score of mail with a near-certain sign: odds of some 300 to 1.
FLOOR = 10.0

# Correspondents. Enough for doubtful mail, but not for plain spam from a friend's stolen account.
CORRESPONDENT = -4.0
REPLY_TO_OWN = -3.0

# A trusted sender. In cross-validation, good mail that was tagged lay up to 4.4 points past the
# threshold, and five in six spams lay further past it than this.
TRUSTED = -6.0

# Lessons. Mail like a lesson's lands this far past the threshold, clear of small differences.
SETTLED = 3.0
# A rescue gives other mail of its author at most this, over what the rescued one needed. It is
# bounded, since a friend's account can be stolen.
RESCUED_AUTHOR = 12.0
# For each reported address of one small domain, and for all: it may be a provider that we lack.
REPORTED_ADDRESS, REPORTED_DOMAIN = 4.0, 12.0
# The scores that a lesson's step aims at. Beyond them the model is right already.
REPORT_AIM, RESCUE_AIM = 10.0, -3.0
# The most that a step moves its own message, before and after we know what is common at the site.
# A rescue's is always small, since spam can copy good mail.
REPORT_STEPS, RESCUE_STEPS = (2.0, 6.0), (0.0, 2.0)
# Mail that scores less than this shows what is common in good mail. Little spam is among it.
CLEARLY_GOOD = 0.0
# Other users' lessons. One may be wrong or hostile, and even many must not decide alone.
FIRST_VOTE, FURTHER_VOTE, ALL_VOTES = 0.25, 1.5, 4.0
WAVE = 3  # people, whose reports settle a campaign for everyone

IMPERSONATION = 6.0  # past the threshold. A rescue of a true namesake can still outweigh it.
LISTED = 100.0  # past the threshold, so that an allow or block list stands out in any report
GTUBE_SCORE = 1000.0  # as SpamAssassin gives it, which test scripts expect
