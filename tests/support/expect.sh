# shellcheck shell=bash
# For tests that are scripts. Each ends with `exit "$status"`.

status=0

# Usage: expect STATUS TEXT COMMAND...
# shellcheck disable=SC2034
expect() {
  local said code
  said=$("${@:3}" 2>&1) && code=0 || code=$?
  [[ $code == "$1" && $said == *"$2"* ]] && return
  printf 'expected status %s and "%s" of: %s\nbut got %s:\n%s\n' "$1" "$2" "${*:3}" "$code" "$said"
  status=1
}

# Usage: start_server COMMAND...
# Waits for its first line, which it leaves in `first_line`.
start_server() {
  exec {server_output}< <(exec "$@")
  server=$!
  # shellcheck disable=SC2034
  read -r -t 120 -u "$server_output" first_line || { echo "this did not start: $*" && status=1; }
}

# shellcheck disable=SC2034
stop_server() {
  kill "$server"
  wait "$server" || { echo "a server did not stop cleanly" && status=1; }
}

# For a test that changes the settings of its machine.
require_guest() {
  [[ -d /sys/class/net/dummy0 && -d /sys/class/infiniband/rxe0 ]] && return
  echo "this is for the guest of tools/softroce-vm" && exit 2
}
