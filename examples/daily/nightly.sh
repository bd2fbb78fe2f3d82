#!/usr/bin/env bash
# Builds one day from the last good day before it: ./nightly.sh 2024-03-04
set -u
cd "$(dirname "$0")" || exit 1
day=$1

previous=
for folder in builds/*; do
  if [[ -f $folder/manifest.json && $folder < builds/$day ]]; then previous=$folder; fi
done

featmill build daily.yaml -o "builds/$day" --if-changed \
  --set day="$day" --set previous="$previous" ${previous:+--fitted "$previous" --extend}
status=$?
case $status in
  0) ;;
  3) echo "$day: bad data. Tell its owner; trying again won't help." >&2 ;;
  *) echo "$day: the job is broken, or its input hasn't come. Try again." >&2 ;;
esac
exit $status
