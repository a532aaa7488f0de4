"""What users send, and what a thief sends in their name. All of it was written for these tests."""

PHISH = (
    b"From: IT Support <support@mailbox-verify.top>\r\n"
    b"Subject: URGENT: Your mailbox password expires today\r\n"
    b"Content-Type: text/html\r\n\r\n"
    b"<p>Dear user,</p><p>Your mailbox password expires today and your account will be"
    b" suspended. You have 7 pending incoming messages.\r\nClick below to verify your email"
    b' account and keep the same password.</p>\r\n<a href="http://203.0.113.7/webmail/login.php">'
    b"VERIFY ACCOUNT NOW</a>\r\n<p>Failure to verify within 24 hours will result in permanent"
    b" deactivation.</p><p>Mail Administrator</p>\r\n"
)
LUNCH = b"From: ann@example.test\r\nSubject: Lunch\r\n\r\nShall we meet at noon, as last week?\r\n"
OFFERS = (
    "Nur heute erhalten Sie 20% Rabatt auf alle Fahrräder und Helme. Jetzt zugreifen und sparen!",
    "Gewinnen Sie eine Reise nach Wien. Einfach bis Sonntag mitmachen, die Teilnahme ist gratis!",
    "Unser Weinkeller wird geräumt: sechs Flaschen zum Preis von vier, solange der Vorrat reicht.",
    "Ihr Gutschein über 10 Euro wartet. Lösen Sie ihn noch diese Woche in unserem Laden ein!",
    "Die neuen Winterjacken sind da. Bestellen Sie jetzt, wir liefern kostenlos zu Ihnen heim.",
    "Letzte Chance: Sichern Sie sich Karten für das Sommerkonzert zum günstigen Frühbucherpreis.",
    "Werden Sie Mitglied im Gartenverein, und wir schenken Ihnen Saatgut für das ganze Jahr.",
)
# A threshold that the newsletters pass, as they do that of a model which knows no such mail.
WARY = "decision.threshold = -8"


def newsletter(number, reader="Kundin"):
    offer = OFFERS[number]
    return (
        f"From: shop@example.test\r\nSubject: {offer[:24].encode('ascii', 'ignore').decode()}\r\n"
        "Content-Type: text/plain; charset=utf-8\r\nContent-Transfer-Encoding: 8bit\r\n\r\n"
        f"Guten Tag {reader},\r\n\r\n{offer}\r\n{' '.join(reversed(offer.split()))}\r\n"
    ).encode()


def attached(raw):
    return (
        b"From: ann@example.test\r\nSubject: Is this real?\r\nMIME-Version: 1.0\r\n"
        b"Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nSee the attachment.\r\n"
        b"--b\r\nContent-Type: message/rfc822\r\n\r\n%b\r\n--b--\r\n" % raw
    )


def inline(raw):
    return raw.replace(b"Subject: ", b"Subject: Fwd: ", 1)
