"""Who has signed in. A session lives in its cookie, sealed, so that every replica can open it."""

import base64
import hashlib
import json
import secrets
import time
from dataclasses import astuple, dataclass, field

from cryptography.fernet import Fernet, InvalidToken

from trapnet.dashboard.settings import DashboardSettings

LINK_S = 3_600


@dataclass(frozen=True)
class Session:
    id: str
    key: str = field(repr=False)
    ends_at_s: float


class Sessions:
    def __init__(self, settings: DashboardSettings) -> None:
        given = settings.dashboard_secret
        secret = given.get_secret_value() if given else secrets.token_hex(32)
        digest = hashlib.sha256(f"trapnet dashboard cookie 1:{secret}".encode()).digest()
        self._seal = Fernet(base64.urlsafe_b64encode(digest))
        self.length_s = settings.dashboard_session_hours * 3_600
        self._ended: dict[str, float] = {}
        self._links: dict[str, tuple[str, float, bool]] = {}

    def begin(self, key: str) -> str:
        """The cookie of a new session."""
        session = Session(secrets.token_urlsafe(12), key, time.time() + self.length_s)
        return self._seal.encrypt(json.dumps(astuple(session)).encode()).decode()

    def open(self, cookie: str) -> Session | None:
        try:
            session = Session(*json.loads(self._seal.decrypt(cookie.encode())))
        except InvalidToken:
            return None
        return session if self.lasts(session) else None

    def lasts(self, session: Session) -> bool:
        return time.time() < session.ends_at_s and session.id not in self._ended

    def end(self, session: Session) -> None:
        now = time.time()
        self._ended = {name: end for name, end in self._ended.items() if end > now}
        self._ended[session.id] = session.ends_at_s

    def link(self, key: str, *, once: bool = True, lasts_s: float = LINK_S) -> str:
        """A path that signs in with `key`. Its token is random, and only this process knows it."""
        token = secrets.token_urlsafe(18)
        self._links[token] = (key, time.time() + lasts_s, once)
        return f"/sign-in?token={token}"

    def redeem(self, token: str) -> str | None:
        """The key that a link stands for."""
        key, ends_at_s, once = self._links.get(token, ("", 0, True))
        if once:
            self._links.pop(token, None)
        return key if time.time() < ends_at_s else None
