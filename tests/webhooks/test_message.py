import html
import re

import pytest

from abgate.webhooks.message import plain_chat_text


@pytest.mark.parametrize(
    "text",
    [
        "<!channel> look",
        "<@U024BE7LH> and @here & @everyone in #general",
        "<https://example.com|click>",
        "see https://example.com/a, www.example.org or mail@example.com",
        "[click](http://127.0.0.1)",
    ],
)
def test_text_reads_the_same_but_mentions_and_links_nothing(text):
    sent = plain_chat_text(text)

    assert html.unescape(sent).replace("\u200b", "") == text
    assert not re.search(r"[<>]|[@#]\w|://|\w\.[a-z]{2}|\]\(", sent)


def test_ordinary_text_is_left_alone():
    text = 'gpt-4.1 wins: +2.5 points (interval +0.1 to +4.9). It\'s "done".'

    assert plain_chat_text(text) == text
