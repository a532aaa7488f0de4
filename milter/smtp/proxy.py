"""The SMTP and LMTP proxy: Postfix's content_filter or smtpd_proxy_filter, or Dovecot's front.

MAIL and RCPT go to the next hop verbatim, and its replies come back. The message is scanned,
tagged and passed on while the client waits, so 250 always means that the next hop has it. There
is no queue. Trouble with the next hop is 451, and a failed scan lets the message through.

Either side may speak either protocol. A client that said LHLO gets one reply to its message for
each accepted recipient, whatever happens (RFC 2033, section 4.2).

Honeypots are accepted here, and the next hop never hears of them.
"""

from .relaying import RelayingEntrance
from .session import ProxySession


class ProxyServer(RelayingEntrance):
    def _client(self) -> ProxySession:
        return ProxySession(self)
