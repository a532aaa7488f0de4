"""What a folder is for, by Dovecot's special-use settings (RFC 6154) and by its name."""

import contextlib
import re
import subprocess
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

Role = Literal["inbox", "ham", "junk", "left out"]
SpecialUse = dict[str, Role]  # by the folder's names in lower case, joined by "/"


def _any_of(*lines: str) -> re.Pattern[str]:
    # Case is ignored as well as lowered, for the sake of Turkish's two letters i.
    return re.compile("|".join(lines), re.IGNORECASE)


# As Outlook, Apple Mail, Gmail, Thunderbird and Roundcube name them.
JUNK = _any_of(
    r"junk([ _-]?e?-?mail)?|spam(s|box|[ -]?mail|verdacht)?|bulk( mail)?|unerwünscht",
    r"(courriers? )?indésirables?|pourriels?|(correo )?no deseados?|correo basura|correu brossa",
    r"(posta )?indesiderata|ongewenst(e (e-?mail|reclame|post))?|reclame",
    r"lixo eletr[ôó]nico|lixo electr[ôó]nico|(e-?mail|correio) (de lixo|não solicitado)",
    r"indesejad[oa]s?|skräp(post)?|uønsket( e?-?(post|mail))?|søppelpost|roskaposti?t?|ruslpóstur",
    r"wiadomości-śmieci|niechciane|nevyžádan[áé]( pošta)?|nevyžiadan[áé]( pošta)?|levélszemét",
    r"(e-?mail|mesaje) nedorite?|neželena (e-)?pošta|(neželjena|bezvrijedna) (e-)?pošta",
    r"rämpspost|mēstules|šlamštas|gereksiz( e-?posta)?|[iİ]\u0307?stenmeyen( e-?posta)?",
    r"спам|нежелательная почта|небажана пошта|нежелана поща|ανεπιθύμητ(α|η αλληλογραφία)",
    r"迷惑メール|垃圾(邮件|郵件|信件)|정크( 메일)?|스팸( ?메일)?(함| 편지함)?|thư rác|email sampah",
    r"דואר זבל|ספאם|(ال)?بريد (الإلكتروني )?غير (ال)?هام|غير مرغوب فيه|อีเมลขยะ|จดหมายขยะ|สแปม",
)
LEFT_OUT = _any_of(
    r"trash|bin|deleted( items| messages)?|drafts?|templates|outbox|unsent messages|expunged",
    r"sent([ _-]?(items|messages|mail))?|all mail",
    r"papierkorb|gelöschte (elemente|objekte)|entwürfe|gesendet(e (elemente|objekte))?",
    r"postausgang|vorlagen|alle nachrichten",
    r"corbeille|brouillons|(éléments |messages )?(envoyés|supprimés)|boîte d'envoi",
    r"tous les messages|papelera|borradores|(elementos |itens |mensajes )?(enviados|eliminados)",
    r"bandeja de salida|paperera|esborranys|(elements )?(enviats|suprimits)",
    r"cestino|bozze|(posta )?(inviata|eliminata|in uscita)|(elementi )?(inviati|eliminati)",
    r"prullen(bak|mand)|concepten|(verzonden|verwijderde)( items| berichten)?|postvak uit",
    r"lixeira|lixo|reciclagem|itens excluídos|rascunhos|(e-mails )?enviad[oa]s?|caixa de saída",
    r"papperskorg(en)?|borttaget|borttagna objekt|utkast|skicka(t|de( objekt| meddelanden)?)",
    r"papirkurv(en)?|slette(t|de)( post| elementer)?|kladder|sendte?( post| elementer)?",
    r"roskakori|poistetut|luonnokset|lähetetyt",
    r"kosz|elementy (usunięte|wysłane)|wysłane|(wersje |kopie )?robocze|szkice",
    r"koš|kôš|(odstraněná|odstránená|odeslaná|odoslaná) pošta|odeslané|odoslané|koncepty",
    r"kuka|lomtár|törölt elemek|piszkozatok|elküldött( elemek| levelek| üzenetek)?",
    r"coș de gunoi|elemente (șterse|trimise)|trimise|ciorne|schițe|smeće|poslano|skice|osnutki",
    r"çöp( kutusu)?|(silinmiş|gönderilmiş) (öğeler|postalar)|gönderilenler|taslaklar",
    r"корзина|удал[её]нные|черновики|отправленные|исходящие|вся почта",
    r"кошик|видалені|чернетки|надіслані|кошче|изтрити|чернови|изпратени",
    r"κάδος( απορριμμάτων)?|διαγραμμένα|πρόχειρα|απεσταλμένα",
    r"ゴミ箱|ごみ箱|削除済み(アイテム)?|下書き|送信済み(アイテム|メール|トレイ)?",
    r"已删除(邮件)?|废纸篓|垃圾桶|刪除的郵件|草稿[箱匣]?|已发送(邮件)?|已发邮件|寄件備份",
    r"휴지통|지운 편지함|임시 ?보관함|보낸 ?(편지함|메일함)|thùng rác|thư nháp|(thư )?đã gửi",
    r"אשפה|טיוטות|פריטים (שנמחקו|שנשלחו)|المهملات|(ال)?مسودات|العناصر (المحذوفة|المرسلة)",
)
_INBOX = _any_of(
    r"inbox|posteingang|boîte de réception|bandeja de entrada|caixa de entrada|posta in arrivo",
    r"postvak in|inkorg(en)?|indbakke|innboks|odebrane|входящие|受信トレイ|收件箱",
)
_USES: dict[str, Role] = {
    "junk": "junk",
    **dict.fromkeys(("trash", "sent", "drafts", "all", "flagged", "important"), "left out"),
}
_MAILBOX_BLOCK = re.compile(r'(?m)^\s*mailbox "?(.+?)"? \{$([^{}]*)')


def special_use() -> SpecialUse:
    """What this machine's Dovecot says. Nothing, if there is none or we may not ask it."""
    uses: SpecialUse = {}
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        shown = subprocess.run(["doveconf", "-n"], capture_output=True, timeout=30, check=False)
        for name, block in _MAILBOX_BLOCK.findall(shown.stdout.decode(errors="replace")):
            flags = " ".join(re.findall(r"special_use = (.*)", block)).lower()
            for flag in re.findall(r"\w+", flags):
                if flag in _USES:
                    uses["/".join(mailbox_names(name))] = _USES[flag]
    return uses


def role_of(names: list[str], uses: SpecialUse) -> Role:
    """The role of a folder, given its own name and those above it. Subfolders share a role."""
    path = f"/{'/'.join(names)}/".lower().replace(".", "/")
    roles = {role for name, role in uses.items() if f"/{name}/" in path}
    names = [name for name in names if name.lower() not in uses]
    if "left out" in roles or any(map(LEFT_OUT.fullmatch, names)):
        return "left out"
    if roles or any(map(JUNK.fullmatch, names)):
        return "junk"
    return "inbox" if not names or _INBOX.fullmatch(names[-1]) else "ham"


def is_for_good_mail(mailbox: str) -> bool:
    """If not, a move from Junk into this folder throws the mail away, and is no rescue."""
    return role_of(mailbox_names(mailbox), {}) in ("inbox", "ham")


def mailbox_names(mailbox: str) -> list[str]:
    """The parts of a name that Dovecot gave, whichever separator it uses, in lower case."""
    return [name.lower() for name in _composed(re.split(r"[./]", mailbox))]


def folder_names(relative: Path) -> list[str]:
    """The folder and those above it: `.INBOX.Junk` is INBOX, Junk."""
    names: list[str] = []
    for part in relative.parts:
        # Modified UTF-7: RFC 3501, section 5.1.3.
        part = re.sub(r"&([A-Za-z0-9+,]*)-", _decode_utf7, part)
        part = re.sub(r"(?i)(\.(sbd|mbox|mbx|gz|bz2|xz|zst|lz4))+$", "", part)
        names += part[1:].split(".") if part.startswith(".") else [part]
    return _composed(names)


def _composed(names: Iterable[str]) -> list[str]:
    """macOS stores a letter apart from its accent."""
    return [unicodedata.normalize("NFC", name).strip() for name in names]


def _decode_utf7(match: re.Match[str]) -> str:
    if not match[1]:
        return "&"
    return f"+{match[1].replace(',', '/')}-".encode().decode("utf-7", "replace")
