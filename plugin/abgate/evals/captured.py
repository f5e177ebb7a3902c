"""A captured request as a row of a dataset."""

from abgate.store.requests import CapturedCase


def dataset_row(case: CapturedCase) -> dict[str, object]:
    """The request's prompt variables become columns, from which an eval fills its prompt."""
    capture = case.capture
    is_lone_question = [turn["role"] for turn in capture.input] == ["user"]
    row: dict[str, object] = {
        "id": case.request_id,
        "input": capture.input[0]["content"] if is_lone_question else capture.input,
        "expected": case.expected or "",
        "live_answer": capture.output,
        "live_variant": capture.variant,
        "comment": case.comment or "",
    }
    if capture.tools:
        row["tools"] = capture.tools
    if capture.tool_calls:
        row["live_tool_calls"] = [
            {"name": call.name, "arguments": call.arguments} for call in capture.tool_calls
        ]
    return row | {name: value for name, value in case.capture.variables.items() if name not in row}
