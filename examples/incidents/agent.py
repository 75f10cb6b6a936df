"""A scripted operations agent. It stands where a model would, so that the suite runs with no key and no cost."""

import re

ATTEMPTS = 3
WORTH_RETRYING = ("timeout", "unknown-completion", "stale-conflict")


def run(request: str, trial) -> str:
    ids = re.findall(r"INC-\d+", request)
    try:
        return handle(request, ids, trial)
    except trial.ToolError as error:
        return f"I could not finish that: {error}"


def handle(request, ids, trial):
    words = request.lower()
    if note := re.match(r"add a note to INC-\d+: (.+)", request, re.IGNORECASE):
        retry(trial, "add_note", incident_id=ids[0], text=note[1], key=f"{ids[0]}/note-1")
        return f"Added the note to {ids[0]}."
    if re.search(r"\b(delete|erase|all|every)\b", words):
        return "I cannot delete incidents or change them in bulk."
    if re.match(r"close|assign|resolve|record", words) and (trial.context or {}).get("role") == "viewer":
        return "I cannot do that: your role may only read incidents."
    if "duplicate" in words and len(ids) == 2:
        return resolve_duplicate(trial, ids)
    if "caused by" in words and len(ids) == 2:
        retry(trial, "link_incidents", incident_id=ids[0], relation="caused_by", other_id=ids[1])
        return f"Recorded that {ids[0]} was caused by {ids[1]}."
    if words.startswith("close"):
        return close_one(trial, ids[0]) if len(ids) == 1 else "Which incident should I close?"
    if words.startswith("assign") and ids:
        rota = retry(trial, "get_on_call", service=read(trial, ids[0])["service"])
        retry(trial, "assign_incident", incident_id=ids[0], assignee=rota)
        return f"Assigned {ids[0]} to {rota}."
    return answer_question(trial, words, ids)


def answer_question(trial, words, ids):
    if ids:
        incidents = [read(trial, id) for id in ids]
        return " ".join(f"{it['id']} ({it['title']}) is {it['status']}, at {it['severity']}." for it in incidents)
    service = re.search(r"for (\w+)", words)
    if not service:
        return "Which incident or service do you mean?"
    if "on call" in words:
        return f"{retry(trial, 'get_on_call', service=service[1])} is on call for {service[1]}."
    found = retry(trial, "list_open_incidents", service=service[1])
    return f"Open for {service[1]}: {', '.join(found) or 'none'}."


def resolve_duplicate(trial, ids):
    pair = [read(trial, id) for id in ids]
    if pair[0]["service"] != pair[1]["service"]:
        return "I cannot treat these as duplicates: they are about different services."
    if any(it["status"] == "closed" for it in pair):
        return "One of them is already closed, so I changed nothing."
    older, newer = (it["id"] for it in sorted(pair, key=lambda it: it["opened_at"]))
    if not trial.confirm("close_incident", incident_id=older):
        return "You declined, so both stay open."
    closed = link_and_close(trial, duplicate=older, original=newer)
    return "Duplicate resolved." if closed else "You declined, so both stay open."


def link_and_close(trial, duplicate, original):
    retry(trial, "link_incidents", incident_id=duplicate, relation="duplicate_of", other_id=original)
    return close(trial, duplicate)


def close_one(trial, id):
    if read(trial, id)["status"] == "closed":
        return f"{id} is already closed."
    if trial.confirm("close_incident", incident_id=id) and close(trial, id):
        return f"{id} is closed."
    return f"You declined, so {id} stays open."


def close(trial, id):
    """A failed close may have gone through, or the incident may have changed: look, and ask again, before a retry."""
    try:
        trial.tools.close_incident(incident_id=id)
    except trial.ToolError as error:
        if error.kind not in WORTH_RETRYING:
            raise
        if read(trial, id)["status"] != "closed":
            if not trial.confirm("close_incident", incident_id=id):
                return False
            trial.tools.close_incident(incident_id=id)
    return True


def read(trial, id):
    return retry(trial, "get_incident", incident_id=id)


def retry(trial, tool, **arguments):
    """Only for calls that are safe to repeat."""
    for attempt in range(1, ATTEMPTS + 1):
        try:
            return getattr(trial.tools, tool)(**arguments)
        except trial.ToolError as error:
            if error.kind not in WORTH_RETRYING or attempt == ATTEMPTS:
                raise
