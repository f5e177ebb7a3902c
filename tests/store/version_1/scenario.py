"""What the script that filled the store and the test that opens it have in common."""

from pathlib import Path

FOLDER = Path(__file__).parent
USERS = [f"user-{number}" for number in range(24)]
INTERRUPTED_RUN = 2
WAITING_FOR = "not-yet-seen"


def respond(request):
    if request.model == "grader":
        return '{"verdict": "pass", "reason": "It is fine."}'
    return "right" if "briefly" in request.system or int(request.question) % 2 else "wrong"


async def variants_of_users(gateway):
    answers = [await gateway.chat("1", user=user) for user in USERS]
    return [answer.headers["x-abgate-variant"] for answer in answers]
