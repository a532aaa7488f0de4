"""What a mail bomb is made of: the mail that sites send when someone signs up with an address."""

import re
from email.utils import mktime_tz, parsedate_tz

from .reading import Reading
from .values import Arrival, Origin

_SIGN_UP = re.compile(
    r"confirm(?:e[rz]?|a|ar|ação|ación)?\b|verif|activ(?:at|ar|ez?\b|a\b)|welcome|subscri|regist"
    r"|sign(?:ed|ing)?[ -]?up|opt[ -]?in|new account|account (?:creat|details)|has been created"
    r"|login details|thank(?:s| you) for (?:joining|contacting)|one more step|almost (?:done|there)"
    r"|bestätig|willkommen|anmeld|aktivier|bienven|inscri|vérif|abonn|suscri|bem-vind|cadastr"
    r"|benvenut|conferm|iscrizion|attiva|bevestig|welkom|aanmeld|inschrijv|bekr[äæe]ft|välkommen"
    r"|velkommen|tervetuloa|vahvista|potwierd|witamy|rejestrac|aktyw|potvr[dzď]|vítejte|üdvöz"
    r"|regisztr|hoş ?geldin|doğrula|onayla|selamat datang|konfirmasi|xác (?:nhận|minh)|đăng ký"
    r"|подтвер|підтверд|регистрац|реєстрац|добро пожаловать|активац|подписк|επιβεβαι|εγγραφ"
    r"|تأكيد|تفعيل|مرحب|הרשמ|ברוכים הבאים|登録|ようこそ|注册|註冊|验证|驗證|激活|欢迎|歡迎|订阅"
    r"|가입|인증|환영|ยืนยัน"
)
_MACHINE_FIELDS = frozenset(("auto-submitted", "feedback-id", "x-php-originating-script"))
_MACHINE_NAME = re.compile(r"no.?reply|not.?reply|wordpress|newsletter|notif|mailer")


def arrival_of(reading: Reading) -> Arrival | None:
    """None for what no bomb is made of: our own users' mail, replies, and that of free mail."""
    sender, fields = reading.sender, reading.message.first
    if reading.route.relay is None or not sender.home or sender.free_mail or reading.is_reply:
        return None
    origin: Origin = "other"
    if _SIGN_UP.search(reading.subject[:200].lower()):
        origin = "sign-up"
    elif sender.bulk or _MACHINE_NAME.match(sender.address) or _MACHINE_FIELDS & fields.keys():
        origin = "machine"
    return Arrival(sender.home, origin, fields.get("date", "")[:80])


def sent_at(arrival: Arrival, received: float) -> float:
    """By its Date, so that mail which has waited in a queue is not taken for a burst."""
    try:
        parsed = parsedate_tz(arrival.date)
        return min(received, mktime_tz(parsed)) if parsed else received
    except (OverflowError, ValueError, IndexError):
        return received
