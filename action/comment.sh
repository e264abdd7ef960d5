# Posts each report.md in the folder $REPORTS as one comment on pull request $NUMBER, below the line $ORIGIN.
# If an earlier run has posted a comment that begins with $MARKER, that comment is edited.
cd "$(mktemp -d "$RUNNER_TEMP/comment.XXXXXX")"

# Anyone can copy the marker, so the author must match too. Only a person's token can ask who it belongs to.
AUTHOR=$(gh api user 2> /dev/null | jq --raw-output .login) || AUTHOR=""
export AUTHOR
gh api --paginate "repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments" > comments.json
comment=$(jq --slurp 'add | map(select(if env.AUTHOR == "" then .user.type == "Bot" else .user.login == env.AUTHOR end))
  | map(select(.body | startswith(env.MARKER))) | .[0].id // empty' comments.json)

# A link is not followed, since it could point at any file of this runner.
mkdir -p "$REPORTS"
find "$REPORTS" -maxdepth 2 -name report.md -type f -print0 | sort -z | while IFS= read -r -d '' report; do
  printf '\n\n'
  cat "$report"
done > reports.md

printf '%s\n%s' "$MARKER" "$ORIGIN" > body.md
if test -s reports.md; then
  head -c 64000 reports.md >> body.md # a comment holds 65,536 characters
elif test -n "$comment"; then
  printf '\n\nThat run left no report.\n' >> body.md # or the verdict of an older commit would stay
else
  exit 0
fi

jq --raw-input --slurp '{body: .}' body.md > body.json
if test -n "$comment"; then
  gh api --silent --method PATCH "repos/$GITHUB_REPOSITORY/issues/comments/$comment" --input body.json
else
  gh api --silent --method POST "repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments" --input body.json
fi
