# shellcheck shell=sh
# Ends a test host's SSH connections. It goes by their titles, since the pid file does not name an
# sshd that is just starting or reloading.
ps -e -o pid= -o args= | while read -r pid program user _; do
  case "$program $user" in
    'sshd: ubuntu'* | 'sshd: [accepted]') if kill -KILL "$pid" 2>/dev/null; then echo cut; fi ;;
  esac
done
