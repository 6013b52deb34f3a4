"""Renders chat templates with transformers: render.py REQUESTS.json prints a JSON list of texts, with null for each error."""

import datetime
import json
import sys
from pathlib import Path
from typing import Any
from unittest import mock

from transformers.utils import chat_template_utils


def render(request: dict[str, Any]) -> str | None:
    conversation = request["conversation"]
    try:
        texts, _ = chat_template_utils.render_jinja_template(
            [conversation["messages"]],
            tools=conversation.get("tools"),
            documents=conversation.get("documents"),
            chat_template=request["template"],
            add_generation_prompt=request["prompt"],
            **{"bos_token": "<s>", "eos_token": "</s>", **conversation.get("chat_template_kwargs", {})},
        )
    except Exception:
        return None
    return str(texts[0])


def main() -> None:
    requests = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    with mock.patch.object(chat_template_utils, "datetime") as clock:
        clock.now.return_value = datetime.datetime(2024, 7, 26)
        json.dump([render(request) for request in requests], sys.stdout)


if __name__ == "__main__":
    main()
