"""What the stand-ins for feature services share: options, paging, and the ways a page fails."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum

from tests.support.services.dataset import Dataset
from tests.support.services.loopback import Reply, serving

Trap = StrEnum(
    "Trap",
    "http_500 error_with_200 cut_off cut_off_cleanly web_page lost_row empty_page repeated_page "
    "throttled row_deleted row_inserted row_moved_on",
)
TRAPS = list(Trap)
WEB_PAGE = "<!DOCTYPE html><html><head><title>Town</title></head><body>Welcome<br></body></html>"


class Refusal(Exception):
    """A status and a message, which each protocol reports in its own way."""


@dataclass
class Page:
    matched: range | list
    """The positions of all the rows that answer the query, in order."""
    start: int
    size: int

    def __post_init__(self):
        self.rows = self.matched[self.start : self.start + self.size]
        self.end = self.start + len(self.rows)
        self.has_more = self.end < len(self.matched)


def whole_number(query, name, default):
    if not query.get(name):
        return default
    if not query[name].isdecimal():
        raise Refusal(400, f"{name} must be a whole number")
    return int(query[name])


def time_stamp():
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


class Service(Dataset):
    """A subclass gives `path`, `route(request)` and `error(status, message)`.

    Each class attribute is an option. Pass it to the constructor, or set it while serving.
    """

    host = "127.0.0.1"
    cap = 1000
    heaviest = None
    ignores_offset = False
    token = None
    signs_changes = True
    others = ()
    counts = True
    always = None

    def __init__(self, frame, *, label=None, traps=(), **options):
        for name, value in options.items():
            getattr(type(self), name)  # a misspelt option fails here
            setattr(self, name, value)
        super().__init__(frame, label)
        self.requests, self.pages, self.traps = [], 0, dict(traps)

    def __enter__(self):
        self._serving = serving(self._answer, self.host)
        self.origin = self._serving.__enter__()
        self.url = self.origin + self.path
        return self

    def __exit__(self, *failure):
        return self._serving.__exit__(*failure)

    @property
    def names(self):
        return ["stations", *self.others]

    def _answer(self, request):
        with self.lock:
            self.requests.append(request)
            try:
                if self.token and request.headers["Authorization"] != f"Bearer {self.token}":
                    raise Refusal(401, "A valid token is required")
                return self.route(request)
            except Refusal as refusal:
                return self.error(*refusal.args)

    def throttle(self):
        return replace(self.error(429, "Too many requests"), headers={"Retry-After": 0})

    def cut(self, matched, start, size):
        return Page(matched, 0 if self.ignores_offset else start, min(size, self.cap))

    def serve_page(self, select, render):
        """`select()` gives a Page of the present content, and `render(page)` a Reply."""
        self.pages += 1
        page, trap = select(), self.traps.get(self.pages)
        if not trap and self.always and max(page.rows, default=-1) >= self.always[0]:
            trap = self.always[1]
        if self.heaviest is not None and len(page.rows) > self.heaviest:
            trap = Trap.http_500
        match trap and Trap(trap):
            case Trap.http_500:
                return Reply("Internal Server Error", "text/plain", 500)
            case Trap.error_with_200:
                return replace(self.error(500, "Database connection lost"), status=200)
            case Trap.web_page:
                return Reply(WEB_PAGE, "text/html")
            case Trap.throttled:
                return self.throttle()
            case Trap.cut_off:
                reply = render(page)
                return replace(reply, hangs_up_after=len(reply.body) // 2)
            case Trap.cut_off_cleanly:
                reply = render(page)
                return replace(reply, body=reply.body[: len(reply.body) // 2])
            case Trap.lost_row:
                middle = len(page.rows) // 2
                page.rows = [*page.rows[:middle], *page.rows[middle + 1 :]]
            case Trap.empty_page:
                page.rows = []
            case Trap.repeated_page:
                is_filtered = len(page.matched) < len(self.content.ids)
                page = Page(self.content.everything if is_filtered else page.matched, 0, page.size)
            case Trap.row_deleted:
                self.delete(0)
                page = select()
            case Trap.row_inserted:
                self.insert(1)
                page = select()
            case Trap.row_moved_on:
                self.move_on()
                page = select()
        return render(page)
