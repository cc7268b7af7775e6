#!/bin/sh
# usage: start.sh DIRECTORY HAPROXY-ARGUMENTS...
# Runs HAProxy, and reloads it when a file in DIRECTORY or in its subdirectories changes,
# since it would go on serving a certificate that has been renewed. Calls are not cut.
# SIGTERM and SIGUSR1 stop it when its calls have ended, and SIGINT at once.
set -u
watched=$1
shift

digest() { cat "$watched"/* "$watched"/*/* 2>/dev/null | cksum; }

loaded=$(digest)
# Not exec: HAProxy would wait for the watcher, as it does for all its children.
haproxy -W -db "$@" &
proxy=$!
while sleep "${KILN_PROXY_WATCH_SECONDS:-30}"; do
  current=$(digest)
  [ "$current" = "$loaded" ] || kill -USR2 $proxy
  loaded=$current
done &
trap 'kill $!' EXIT
trap 'kill -USR1 $proxy' TERM USR1
trap 'kill -TERM $proxy' INT

# A signal ends `wait` early.
while :; do
  wait $proxy
  status=$?
  kill -0 $proxy 2>/dev/null || exit $status
done
