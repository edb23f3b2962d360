# shellcheck shell=sh disable=SC2154
# Starts and follows jobs, which runner.sh runs. Beside the job's path lie JOB.sh and JOB.state,
# whose lines are "boot ID", "runner NAME PID COPIER COPIER", "exit N" and "closed".
# The job being followed has its output on descriptors 5 and 6, and its state on 7. This shell's
# runner takes requests on 8. The shell's stderr is /dev/null.

# The runner signals when a job is done, which cuts m_await short. URG is ignored by default, so it
# does no harm to whoever has this shell's pid by then. A runner that has died must not end this shell.
trap : URG PIPE

# Looked up now, since a job may have a PATH of its own.
m_find() {
  for m_path in /usr/bin /bin /usr/local/bin /usr/sbin /sbin /run/current-system/sw/bin; do
    m_path=$m_path/$1
    [ -x "$m_path" ] && return
  done
  m_path=$(command -v "$1")
}
m_find setsid || m_find perl
m_setsid=$m_path

# m_detach WAY COMMAND... starts a command in a session of its own. & is the last resort, because
# a shell has its background commands ignore INT, and dash cannot undo that.
m_detach() {
  m_way=$1
  shift
  case $m_way:$m_setsid in
    *:) { "$@" <&4 4<&- & } 4<&0 ;;
    *:*/perl) exec "$m_setsid" -MPOSIX -e 'fork and exit; setsid; exec @ARGV' "$@" ;;
    fork:*) exec "$m_setsid" -f "$@" ;;
    # Where setsid has no -f: the second one leads a process group, and so it forks.
    *) exec "$m_setsid" "$m_setsid" "$@" ;;
  esac
}

# m_own is the path of this shell's runner, m_own_pids its pids, and m_room how many more jobs it
# can serve. m_free is set while it has none, and its output files are empty.
m_own='' m_own_pids='' m_room=0 m_free=''

m_have_runner() {
  # shellcheck disable=SC2086
  [ "$m_free" ] && [ "$m_room" != 0 ] && [ "${m_own%/*}" = "${m_job%/*}" ] && [ -p "$m_own.o" ] && m_are_alive $m_own_pids && return
  m_own=$m_job-$$ m_room=32 m_free='' m_unread=''
  set -- "$m_own.in" "$m_own.o" "$m_own.oa" "$m_own.e" "$m_own.ea"
  [ ! -e "$1" ] || rm -f "$@"
  mkfifo "$@" && true >>"$m_own.out" && true >>"$m_own.err" && command exec 8<>"$m_own.in" || return
  printf '%s\n' "$m_runner_script" >&8
  for m_way in fork twice; do
    m_own_pids=$(m_detach "$m_way" /bin/sh -s "$m_own" "$m_room" $$ "$m_umask" 3>&1 <"$m_own.in" >/dev/null 5<&- 6<&- 7<&- 8>&-)
    [ "$m_own_pids" ] && m_free=yes && return
  done
}

# m_claim FORMAT makes the job's files. Whoever creates the state file owns the one start. A shell
# reads a byte at a time, so the first lines are written through 7, and need not be read back.
m_claim() {
  m_attached=
  # shellcheck disable=SC2059
  [ ! "$1" ] || printf "$1" >"$m_job.sh" || return
  set -C
  true >"$m_job.state"
  m_status=$?
  set +C
  [ "$m_status" = 0 ] || return
  command exec 7<>"$m_job.state" && printf 'boot %s\nrunner %s %s\n' "$m_boot" "${m_own##*/}" "$m_own_pids" >&7 && return
  rm -f "$m_job.state"
  return 1
}

m_claim_with_runner() { m_have_runner && m_claim "$1"; }

# m_start JOB BOOT GATE FORMAT REQUEST starts the job unless somebody has, and follows it from its
# first byte. REQUEST is the quoted end of r_run's arguments. If it cannot, it replies and fails.
m_start() {
  m_job=$1
  if [ ! -e "$m_job.state" ]; then
    [ -e "${m_job%/*}/.here" ] || { m_reply gone; return 1; }
    [ "$2" = "$m_boot" ] || { m_reply rebooted; return 1; }
    eval "$3" || { m_reply held; return 1; }
    if m_privately m_claim_with_runner "$4"; then
      m_free='' m_room=$((m_room - 1))
      m_job_boot=$m_boot m_runner=$m_own m_pid=${m_own_pids%% *} m_copiers=${m_own_pids#* } m_exit=- m_closed=''
      # First, since the job may delete its own files.
      m_open_output || { m_reply gone; return 1; }
      printf '{ r_run "%s" %s\n}\n' "$m_setsid" "$5" >&8
      return 0
    fi
    [ -e "$m_job.state" ] || { m_reply unwritable; return 1; }
  fi
  m_attach "$m_job" 0 0
}

# m_unread is the runner whose output is open at its first byte, as after a job that printed nothing.
m_unread=

m_open_output() {
  if [ "${m_unread:-none}" != "$m_runner" ]; then
    m_unread=
    command exec 5<"$m_runner.out" 6<"$m_runner.err" || return
  fi
  m_attached=$m_job m_unread=$m_runner
}

# m_attach JOB OUT ERR follows the job from those offsets.
m_attach() {
  m_job=$1 m_attached='' m_unread='' m_job_boot='' m_runner='' m_pid='' m_copiers='' m_exit=- m_closed=''
  if ! { command exec 7<"$1.state" && m_read_state && m_open_output; }; then
    m_reply gone
    return 1
  fi
  m_unread=
  [ "$2" = 0 ] || dd bs=1 skip="$2" count=0 <&5
  [ "$3" = 0 ] || dd bs=1 skip="$3" count=0 <&6
  return 0
}

m_read_state() {
  while read -r m_key m_value m_line; do
    case $m_key in
      boot) m_job_boot=$m_value ;;
      runner) m_runner=${m_job%/*}/$m_value m_pid=${m_line%% *} m_copiers=${m_line#* } ;;
      exit) m_exit=$m_value ;;
      closed) m_closed=yes ;;
    esac
  done <&7
}

# m_await returns when the job is over, or when muster sends an empty line.
m_await() {
  m_read_state
  [ "$m_closed" ] || read -r _
}

m_are_alive() {
  for m_key; do
    [ ! -e "/proc/$m_key/exe" ] || continue
    kill -0 "$m_key" || return
    # A zombie answers to kill as well.
    read -r m_line <"/proc/$m_key/stat" || continue
    case ${m_line##*) } in Z*) return 1 ;; esac
  done
}

# A step may delete these files while they are open, and then their size cannot be asked.
m_has_output() { { [ -s "$1" ] || [ ! -e "$1" ]; } && m_value=output m_unread=''; }

m_copy() { LC_ALL=C dd bs=131072 count="$1"; }

# m_round BLOCKS prints up to so many blocks of each output, and replies with the state that the job
# was in before that.
m_round() {
  m_read_state
  m_life=over
  if [ ! "$m_closed" ] && [ "$m_job_boot" = "$m_boot" ]; then
    if m_are_alive "$m_pid"; then m_life=alive; else m_read_state; fi
  fi
  m_value=
  if m_has_output "$m_runner.out"; then
    m_copy "$1" <&5
  fi
  if m_has_output "$m_runner.err"; then
    m_part
    m_copy "$1" <&6
  fi
  # A job that printed nothing leaves nothing to release.
  [ ! "$m_closed" ] || [ "$m_value" ] || [ "$m_runner" != "$m_own" ] || m_free=yes
  m_reply state "$m_life" "$m_exit" "${m_job_boot:--}"
}

# m_sizes is for a job that has exited while its pipes are still open. It replies with "busy" while
# the copiers may hold output, unless $1 is "now"; then with the sizes of the outputs, or with
# "full" if a copier has given up.
m_sizes() {
  for m_key in $m_copiers; do
    read -r m_line <"/proc/$m_key/stat" || continue
    case $1:${m_line##*) } in :[RD]*) m_reply busy; return ;; esac
  done
  m_read_state
  m_value=sizes
  # shellcheck disable=SC2086
  [ "$m_closed" ] || [ ! -p "$m_runner.o" ] || m_are_alive $m_copiers || m_value=full
  m_reply "$m_value" "$(wc -c <"$m_runner.out")" "$(wc -c <"$m_runner.err")"
}

# m_release JOB wipes the output, which may hold secrets. The state file stays, to refuse a start
# that was delayed on an old connection.
m_release() {
  if [ "$1" != "${m_attached-}" ]; then
    m_job=$1 m_attached='' m_runner='' m_closed=''
    command exec 7<"$1.state" || return
  fi
  [ "$m_closed" ] || m_read_state
  [ "$m_runner" ] || return
  [ ! -s "$m_runner.out" ] || true >"$m_runner.out"
  [ ! -s "$m_runner.err" ] || true >"$m_runner.err"
  if [ "$m_closed" ]; then
    [ "$m_runner" != "$m_own" ] || m_free=yes
  elif [ "$m_job_boot" = "$m_boot" ] && [ -p "$m_runner.o" ]; then
    # A daemon has the pipes, and keeps their copiers. Whatever waits to open a pipe is let go.
    ! m_are_alive "$m_pid" || kill -s KILL "$m_pid"
    rm -f "$m_runner.o" "$m_runner.oa" "$m_runner.e" "$m_runner.ea" 3<>"$m_runner.o" 4<>"$m_runner.oa" 5<>"$m_runner.e" 6<>"$m_runner.ea"
  fi
  m_runner='' m_closed=yes
}
