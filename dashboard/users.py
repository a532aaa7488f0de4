"""The page on which the admin sees and changes any user's own lists."""

from urllib.parse import urlencode

from starlette.exceptions import HTTPException

from ..learning.own_lists import NoSenderError, TooWideError, put_on_list
from ..mail.addresses import mailbox_of
from ..pipeline import Pipeline
from ..sending import is_address
from ..store import people
from .asking import Query, Values, choice, open_store


def users(pipeline: Pipeline, query: Query) -> Values:
    user = _user(query) if query.get("user", "").strip() else ""
    with open_store(pipeline) as store:
        return {
            "user": user,
            "entries": people.entries_of(store, user),
            "digest": people.choices_of(store, user).digest or pipeline.config.digest.every,
            "others": people.users_with_entries(store),
        }


def change(pipeline: Pipeline, form: Query) -> str:
    """Returns the address of the page that shows it."""
    user = _user(form)
    with open_store(pipeline) as store:
        if "remove" in form:
            people.remove_entry(store, user, form["remove"])
        elif "digest" in form:
            people.choose(store, user, digest=choice(form, "digest", people.FREQUENCIES))
        else:
            allow = choice(form, "list", ("block", "allow")) == "allow"
            try:
                put_on_list(store, pipeline.config, user, form.get("sender", ""), allow)
            except (NoSenderError, TooWideError, people.FullError) as error:
                raise HTTPException(400, f"Nothing was added: {error}.") from None
    return f"/users?{urlencode({'user': user})}"


def _user(query: Query) -> str:
    if not is_address(user := mailbox_of(query.get("user", "").strip())):
        raise HTTPException(400, "The user must be one address.")
    return user
