"""A `Feedback` that remembers what an entrance hands in."""

from mailsift.mail.values import GTUBE


class Recorder:
    def __init__(self):
        self.told, self.trapped, self.outgoing = [], [], []
        self.stores = True

    async def tell(self, raw, spam, user, source):
        self.told.append((raw, spam, user))
        if GTUBE.encode() in raw:
            return "ignored"
        return "stored" if self.stores else "failed"

    async def trap(self, raw, envelope, verdict):
        self.trapped.append((raw, envelope.recipients))
        return self.stores

    def sent(self, raw, envelope):
        self.outgoing.append((raw, envelope.sender, envelope.recipients))
