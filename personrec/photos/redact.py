"""Takes the secrets out of URLs, wherever in a text they stand."""

import re

# JSON may write a slash as \/ or \u002f, with more backslashes at each level of nesting.
_SLASH = r"(?:\\*+/|\\++u002f)"
# Runs to a space or a double quote, and leaves the backslashes that escape the quote.
_REST = r'(?:[^\s"\\]|\\++[^\s"])*+'
_URL = re.compile(rf":{_SLASH}{{2}}{_REST}", re.IGNORECASE)
# The second form is a password with a slash in it, as AWS keys have; digits after the colon are a port.
_USERINFO = re.compile(
    rf"(:{_SLASH}{{2}})(?:(?:(?!u002f)[^/?#])*|[^/:@\[]{{0,256}}:(?!\d+[/\\?#])[^@]{{0,256}})@", re.IGNORECASE
)
_QUERY = re.compile(r"[?#].*?(['),.:;>\]]{0,4})$")
# What is left of a query when a space cuts its URL in two, or when the URL is relative.
_SECRET_PARAMETER = re.compile(
    r"(?:[?&]|(?<!\\)\\++u0026)[\w.-]{0,32}(?:sig|token|credential|key|secret|password|policy|auth)"
    rf"[\w.-]{{0,32}}(?:=|\\++u003d){_REST}",
    re.IGNORECASE,
)


def redact(text: str) -> str:
    """Strips the userinfo, query and fragment from every URL. JSON text stays valid JSON."""
    text = _URL.sub(lambda url: _QUERY.sub(r"\1", _USERINFO.sub(r"\1", url[0])), text)
    return _SECRET_PARAMETER.sub("", text)
