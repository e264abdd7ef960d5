"""Stands in for `gh api`. It keeps one repository's pull requests and comments in the file that $FAKE_GITHUB names."""

import argparse
import json
import os
import re
import sys
from pathlib import Path

PAGE_SIZE = 30


def answer(state, request):
    """Return the pages of the answer to a request."""
    route = f"{request.method} {request.path.removeprefix('repos/org/project/')}"
    fields = dict(field.split("=", 1) for field in request.raw_field)
    if route == "GET user" and state["user"]:
        return [{"login": state["user"]}]
    if route == "GET user" or (request.method != "GET" and not state["can_write"]):
        print(json.dumps({"message": "Forbidden"}))
        sys.exit("gh: Forbidden (HTTP 403)")
    if route == "GET pulls":
        pulls = [pull for pull in state["pulls"] if pull["state"] == fields["state"]]
        return [[pull for pull in pulls if pull["head"]["label"] == fields["head"]]]
    number = int(re.search(r"\d+", route)[0])
    comments = state["comments"]
    if route == f"GET issues/{number}/comments":
        found = [comment for comment in comments if comment["pull"] == number]
        return [found[start : start + PAGE_SIZE] for start in range(0, len(found) or 1, PAGE_SIZE)]
    body = json.loads(Path(request.input).read_bytes())["body"]
    if len(body) > 65_536:
        sys.exit("Body is too long")
    if route == f"POST issues/{number}/comments":
        user = {"login": state["user"] or "github-actions[bot]", "type": "User" if state["user"] else "Bot"}
        comments.append({"id": len(comments), "pull": number, "user": user, "body": body})
    elif route == f"PATCH issues/comments/{number}":
        comments[number]["body"] = body  # a write token may edit anyone's comment
    else:
        sys.exit(f"Not found: {route}")
    return []


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["api"])
    parser.add_argument("path")
    parser.add_argument("--method", default="GET")
    parser.add_argument("--raw-field", action="append", default=[])
    parser.add_argument("--input")
    parser.add_argument("--paginate", action="store_true")
    parser.add_argument("--silent", action="store_true")
    request = parser.parse_args()
    path = Path(os.environ["FAKE_GITHUB"])
    state = json.loads(path.read_bytes())
    pages = answer(state, request)
    path.write_text(json.dumps(state))
    for page in pages if request.paginate else pages[:1]:
        print(json.dumps(page))


if __name__ == "__main__":
    main()
