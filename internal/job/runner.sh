# shellcheck shell=sh
# The runner: a shell in a session of its own that reads requests on stdin and runs one job at a
# time. It outlives the connection until its job is over, and serves job after job because starting
# it costs more than a short job does.
#
# $1 is the path that its files start with, $2 how many jobs it may serve, $3 the follower's pid and
# $4 the umask for jobs. It reports its pids on descriptor 3.
#
# Jobs write to the pipes .o and .e, since a program that opens /dev/stdout would truncate a file.
# One cat for each copies them to .out and .err. After each job, cat turns to a second pipe, .oa or
# .ea, and being able to open that proves that all was copied and that no daemon holds the first.
r_path=$1 r_jobs=$2 r_follower=$3 r_home=$PWD
umask "$4"

# A job's last words and status are kept even when the whole host is told to end.
trap : HUP INT TERM

r_copy() {
  trap '' HUP INT TERM
  cd "${r_path%/*}" || exit
  r_pipe=${r_path##*/}.$1
  set --
  while [ $# -lt $((2 * r_jobs)) ]; do set -- "$@" "$r_pipe" "${r_pipe}a"; done
  # With glibc, cat would otherwise map and unmap its buffer for each pipe.
  LC_ALL=C MALLOC_MMAP_THRESHOLD_=1000000 MALLOC_TRIM_THRESHOLD_=1000000 exec cat "$@"
}
r_copy o >>"$r_path.out" 3>&- &
r_copiers=$!
r_copy e >>"$r_path.err" 3>&- &
r_copiers="$r_copiers $!"
trap 'kill -s KILL $r_copiers' EXIT
echo "$$ $r_copiers" >&3
exec 3>&-

# r_exec WAY JOB ASSIGNMENTS DIR COMMAND... runs the job in a session of its own. It is a simple
# command, and not in a subshell, which lets dash start it without copying itself.
r_exec() {
  if [ "$4" ] && ! CDPATH='' cd -- "$4" 2>/dev/null; then
    printf 'muster: cannot enter the folder %s\n' "$4" >&2
    return 126
  fi
  r_way=$1 r_assignments=$3
  shift 4
  case $r_way in
    */setsid) set -- "$r_way" "$@" ;;
    */perl) set -- "$r_way" -MPOSIX -e 'setsid; exec @ARGV; exit 127' "$@" ;;
  esac
  eval "$r_assignments"' "$@" 7>&-'
}

# r_run takes what r_exec does. It names the job's status as soon as there is one.
r_run() {
  exec 7>>"$2.state"
  r_exec "$@" </dev/null >"$r_path.o" 2>"$r_path.e"
  echo "exit $?" >&7
  [ ! "$4" ] || cd /
  if [ -p "$r_path.oa" ] && [ -p "$r_path.ea" ]; then
    # A signal may interrupt the opening.
    true >"$r_path.oa" || true >"$r_path.oa"
    true >"$r_path.ea" || true >"$r_path.ea"
  else
    # The job has deleted the pipes, so the copiers end when they are done.
    wait
    trap - EXIT
  fi
  # If that fails, the next job must not start in the wrong folder.
  [ ! "$4" ] || cd "$r_home" || r_home=
  echo closed >&7
  [ "$r_home" ] || exit
  kill -s URG "$r_follower"
}
