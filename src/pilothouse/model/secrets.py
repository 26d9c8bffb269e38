"""The secret formats that are masked by default."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, MatchKind


class Format(NamedTuple):
    #: It begins with one of these, in any case, which lets one quick scan rule out nearly all text.
    #: Where case matters, `rest` looks behind.
    starts: str
    #: What follows. If this has a group, only the group is secret. It never takes a quote or
    #: half an escape, so JSON stays valid.
    rest: str
    #: Whether it is found in the middle of a word too.
    anywhere: bool = False
    #: Whether it must end a word. Short formats would otherwise turn up inside base64.
    ends_word: bool = False


_QUOTE = r"""\\{0,7}["']"""
_ASSIGNED = rf"(?:{_QUOTE})?(?:(?:: ?str)?[ \t]{{0,24}}[:=][ \t]{{0,24}}(?:{_QUOTE})?)"
#: Some JSON writers escape a slash.
_TOKEN = r"(?:[\w.~+/-]|\\{1,8}/)"
#: A mask in its place would not be JSON.
_JSON_NUMBER = r"""(?<![="'])-?[\d.]++(?:[eE][+-]?\d+)?[\s,}\\]"""
_KEY_NAMES = (
    "api_key api-key apikey secret_key secretkey secret_access_key secretaccesskey accountkey "
    "client_secret clientsecret access_token accesstoken refresh_token refreshtoken "
    "session_token sessiontoken auth_token auth-token authtoken"
)

FORMATS = (
    # OpenAI, Anthropic, OpenRouter, DeepSeek, Langfuse
    Format("sk-", r"(?:ant-|proj-|svcacct-|admin-|or-|lf-)[\w-]{16,}"),
    Format("sk-", r"(?<=sk-)(?<!task-)(?=[\w-]{0,64}[\dA-Z]|[a-z]{20})[\w-]{20,}"),
    # Groq, xAI, Perplexity, Hugging Face, Replicate, npm
    Format("gsk_ xai- pplx- hf_ r8_ npm_", r"(?<=[a-z8].)[A-Za-z0-9]{30,}"),
    # LangSmith, Tavily, Pinecone, NVIDIA, GitLab, PyPI
    Format("lsv2_ tvly- pcsk_ nvapi- glpat- pypi-AgE", r"[\w-]{20,}"),
    Format("pilothouse_", r"(?:peer|token)_[0-9a-f]{48}"),
    Format("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"(?<=[a-z]_)\w{30,}"),
    Format("sk_live_ sk_test_ rk_live_ rk_test_ whsec_", r"[A-Za-z0-9]{16,}"),
    Format("xox xapp", r"[bpars]?-\d[\w-]{10,}"),
    Format("hooks.slack.com/services/", r"([\w/]{20,})"),
    Format("AKIA ASIA", r"(?<=[A-Z]{4})[A-Z0-9]{16}", ends_word=True),
    Format("AIza", r"(?<=AIza)[\w-]{30,45}", ends_word=True),
    Format("ya29. GOCSPX-", r"[\w.-]{20,}"),
    # JSON web tokens
    Format("eyJ", r"(?<=eyJ)[\w-]{8,512}\.[\w-]{8,}+\.[\w-]*"),
    # A token has a digit or is long, which leaves "bearer responsibilities" alone.
    Format(
        "bearer",
        rf"(?:[ \t]+|%20)((?={_TOKEN}{{0,24}}\d|{_TOKEN}{{24}}){_TOKEN}{{8,}}+=*)",
    ),
    Format(
        "authorization",
        rf"{_ASSIGNED}(?i:basic|bearer|token) ({_TOKEN}{{8,}}+=*)",
        anywhere=True,
    ),
    Format(
        _KEY_NAMES,
        rf"{_ASSIGNED}(?!{_JSON_NUMBER})((?={_TOKEN}{{0,64}}\d){_TOKEN}{{16,}}+=*)",
        anywhere=True,
    ),
    # The word after an option, on a command line or in a list of arguments
    Format(
        "api-key api_key auth-token password",
        rf"(?:(?<=--.{{7}})|(?<=--.{{8}})|(?<=--.{{10}}))(?: +(?:{_QUOTE})?|{_QUOTE}, ?{_QUOTE})"
        rf"((?!-)(?={_TOKEN}{{0,64}}\d){_TOKEN}{{6,}}+=*)",
        anywhere=True,
    ),
    # A password in quotes. What follows a quote tells it from the end of "Password:".
    Format(
        "password",
        rf"""{_ASSIGNED}(?<=["'])(?![ ,:+)\]}}]|\[masked])"""
        r"""((?:[^"'\\\x00-\x1f]|\\{1,8}(?:/|u[0-9a-fA-F]{4})){1,256}+)(?=\\|["'])""",
        anywhere=True,
    ),
    # One in a setting or a connection string. A digit tells it from a variable's name.
    Format("password", r"=((?=[^\s;&]{0,64}\d)[\w.~+/!@#%^*=-]{6,}+)(?![(\[])", anywhere=True),
    # The password in an address
    Format("://", r"""[\w.%+-]{0,128}:([^\s"\\/@<>\[\x00-\x1f]{1,256})@""", anywhere=True),
    # To its end line or, if that was cut off, to the end of what looks like a key
    Format(
        "-----BEGIN",
        r"[A-Z ]{1,20}PRIVATE KEY[A-Z ]{0,8}-----"
        r"(?:[\w\s+/=:,.]|-(?!--)|\\++[nrt/]|\\++u00[0-9a-fA-F]{2})*+(?:-----END[A-Z ]+-----)?",
        anywhere=True,
    ),
)

#: An attribute whose name ends in one of these holds a credential, whatever that looks like.
CREDENTIAL_KEYS = (*_KEY_NAMES.split(), "authorization", "password", "cookie")

# The scanner is six times slower with more than 64 of these.
_STARTS = sorted({s for f in FORMATS for s in f.starts.lower().split()}.union(CREDENTIAL_KEYS))
_SCANNER = BytesAhoCorasick([s.encode() for s in _STARTS], matchkind=MatchKind.LeftmostLongest)
_FORMATS_BY_START = {
    start: [(re.compile(f.rest.encode()), f) for f in FORMATS if start in f.starts.lower().split()]
    for start in _STARTS
}
_WINDOW, _OVERLAP = 2**16, max(map(len, _STARTS))
# A letter may come before a secret only as the end of an escape, such as \n, %20 or a
# terminal's colour.
_WORD_START = re.compile(
    rb"(?<![A-Za-z0-9])|(?<=\\[nrtbf])|(?<=%[0-9A-Fa-f]{2})|(?<=\\u[0-9A-Fa-f]{4})"
    rb"|(?<=\[[mK])|(?<=[\[;]\dm)|(?<=[\[;]\d\dm)|(?<=;\d{3}m)"
)
_WORD_END = re.compile(rb"(?![A-Za-z0-9+])")
#: In a serialised attribute, the byte between its key and its value.
_VALUE_TAG = b"\x12"


def find_secrets(text: bytes) -> Iterator[tuple[int, int]]:
    """The start and end of each secret in UTF-8 text, in order."""
    done = 0
    for word, start, end in _candidates(text):
        for rest, form in _FORMATS_BY_START[word]:
            if start < done or not (form.anywhere or _WORD_START.match(text, start)):
                continue
            match = rest.match(text, end)
            if match and (not form.ends_word or _WORD_END.match(text, match.end())):
                done = match.end()
                yield match.span(1) if match.lastindex else (start, done)


def may_hold_secrets(serialised: bytes) -> bool:
    """For a whole protobuf message. Its tags and lengths can look like letters, so words are
    not told apart here."""
    return any(
        (word in CREDENTIAL_KEYS and serialised.startswith(_VALUE_TAG, end))
        or any(rest.match(serialised, end) for rest, _ in _FORMATS_BY_START[word])
        for word, _, end in _candidates(serialised)
    )


def _candidates(data: bytes) -> Iterator[tuple[str, int, int]]:
    for offset in range(0, len(data), _WINDOW):  # A window and its matches stay in the cache.
        window = data[offset : offset + _WINDOW + _OVERLAP].lower()
        for index, start, end in _SCANNER.find_matches_as_indexes(window):
            if start < _WINDOW:
                yield _STARTS[index], offset + start, offset + end
