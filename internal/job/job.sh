# shellcheck shell=sh disable=SC2154,SC3067
# Starts and follows jobs. Beside the job's path lie JOB.sh, JOB.out, JOB.err and JOB.state, whose
# lines are "boot ID", "pid N" (the last one counts), "exit N", "full" and "closed".
# The job being followed has its output on descriptors 5 and 6, and its state on 7.

# The wrapper signals when it is done, which cuts m_await short. URG is ignored by default, so it
# does no harm to whoever has this shell's pid by then.
trap : URG

# muster's files are private and writable whatever the user's umask is. All else keeps that.
m_umask=$(umask)

# Looked up now, since a job may have a PATH of its own.
m_find() {
  for m_path in /usr/bin /bin /usr/local/bin /usr/sbin /sbin /run/current-system/sw/bin; do
    m_path=$m_path/$1
    [ -x "$m_path" ] && return
  done
  m_path=$(command -v "$1")
}
m_find cat
m_cat=$m_path
m_find setsid
m_setsid=$m_path

# m_detach WAY COMMAND... starts a command in a session of its own. & is the last resort, because
# a shell has its background commands ignore INT, and dash cannot undo that.
m_detach() {
  m_way=$1
  shift
  case $m_way in
    fork) exec "$m_setsid" -f "$@" ;;
    # The second setsid leads a process group, and so it forks.
    twice) exec "$m_setsid" "$m_setsid" "$@" ;;
    perl) m_find perl && exec "$m_path" -MPOSIX -e 'fork and exit; setsid; exec @ARGV' "$@" ;;
    *) "$@" & ;;
  esac
}
m_ways='fork twice perl plain'

m_privately() {
  umask 077
  "$@"
  m_status=$?
  umask "$m_umask"
  return "$m_status"
}

m_touch() { echo >"$1"; }

# m_make_folder PATH: the file .here tells a folder that was emptied from one where nothing ran.
m_make_folder() {
  { mkdir -m 700 "$1" || { [ -O "$1" ] && [ ! -h "$1" ]; }; } && m_privately m_touch "$1/.here"
} 2>/dev/null

m_each_place() {
  for m_place in /var/tmp "${HOME-/nowhere}" "${TMPDIR-/tmp}" /tmp "${XDG_RUNTIME_DIR-/run}" /dev/shm; do
    "$1" "$m_place/$2" && return
  done
}

m_try_folder() {
  [ -w "${1%/*}" ] || return
  m_make_folder "$1" && printf '%s' "$1" && return
  rm -rf "$1"
  return 1
}

# m_remove_folders PREFIX fails, so that m_each_place goes on to the next place.
m_remove_folders() {
  m_prefix=$1
  set --
  for m_path in "$m_prefix"*; do
    [ -d "$m_path" ] && { [ "$m_uid" = 0 ] || [ -O "$m_path" ]; } && set -- "$@" "$m_path"
  done
  [ $# = 0 ] || rm -rf "$@"
  return 1
}

# m_claim FORMAT makes the job's files. Whoever creates the state file owns the one start.
m_claim() {
  # shellcheck disable=SC2059
  { [ ! "$1" ] || printf "$1" >"$m_job.sh"; } && true >>"$m_job.out" && true >>"$m_job.err" || return
  set -C
  printf 'boot %s\npid %s\n' "$m_boot" $$ >"$m_job.state"
  m_status=$?
  set +C
  return "$m_status"
}

# m_start JOB BOOT GATE FORMAT ENVIRONMENT DIR COMMAND... starts the job unless somebody has.
# If it cannot, it replies and fails.
m_start() {
  m_job=$1
  [ -e "$m_job.state" ] && return
  [ -e "${m_job%/*}/.here" ] || { m_reply gone; return 1; }
  [ "$2" = "$m_boot" ] || { m_reply rebooted; return 1; }
  eval "$3" || { m_reply held; return 1; }
  if ! m_privately m_claim "$4"; then
    [ -s "$m_job.state" ] && return
    rm -f "$m_job.state"
    m_reply unwritable
    return 1
  fi
  m_environment=$5
  shift 5
  for m_way in $m_ways; do
    # The wrapper answers on descriptor 8 before it runs the job. No answer, no job.
    m_value=$(
      eval "$m_environment"
      m_detach "$m_way" /bin/sh -c "$m_wrapper" "$m_cat" $$ "$@" \
        8>&1 </dev/null >>"$m_job.out" 4>>"$m_job.err" 5<&- 6<&- 7>>"$m_job.state"
    )
    [ "$m_value" ] && m_ways=$m_way && break
  done
  if [ ! "$m_value" ]; then
    echo "muster: the host could not start the command; is its environment too large, or the host out of memory or processes?" >>"$m_job.err"
    printf 'exit 126\nclosed\n' >>"$m_job.state" || { m_reply unwritable; return 1; }
  fi
  m_environment=
} 2>/dev/null

# m_attach JOB OUT ERR follows the job from those offsets.
m_attach() {
  m_job=$1 m_job_boot='' m_pid='' m_exit=- m_full=- m_closed=-
  command exec 5<"$1.out" 6<"$1.err" 7<"$1.state" || { m_reply gone; return 1; }
  [ "$2" = 0 ] || dd bs=1 skip="$2" count=0 <&5 2>/dev/null
  [ "$3" = 0 ] || dd bs=1 skip="$3" count=0 <&6 2>/dev/null
  return 0
}

m_read_state() {
  while read -r m_key m_value; do
    case $m_key in
      boot) m_job_boot=$m_value ;;
      pid) m_pid=$m_value ;;
      exit) m_exit=$m_value ;;
      full) m_full=full ;;
      closed) m_closed=closed ;;
    esac
  done <&7
}

# m_await returns when the job is over, or when muster sends an empty line.
m_await() {
  m_read_state
  [ "$m_closed" = closed ] || read -r _
}

m_is_alive() {
  kill -0 "$1" 2>/dev/null || return
  # A zombie answers to kill as well.
  { read -r m_line <"/proc/$1/stat"; } 2>/dev/null || return 0
  case ${m_line##*) } in Z*) return 1 ;; esac
}

# A step may delete these files while they are open, and then their size cannot be asked.
m_copy() {
  if [ -s "$1" ] || [ ! -e "$1" ]; then LC_ALL=C dd bs=131072 count="$2" 2>/dev/null; fi
}

# m_round BLOCKS prints up to so many blocks of each output, and replies with the state that the job
# was in before that.
m_round() {
  m_read_state
  m_life=alive m_value=$m_pid
  if [ "$m_closed" = closed ]; then
    m_life=over
  elif [ "$m_pid" ] && { [ "$m_job_boot" != "$m_boot" ] || ! m_is_alive "$m_pid"; }; then
    m_checked=$m_pid
    m_read_state
    [ "$m_pid" != "$m_checked" ] || m_life=over
  fi
  m_copy "$m_job.out" "$1" <&5
  m_part
  m_copy "$m_job.err" "$1" <&6
  m_reply state "$m_life" "$m_exit" "$m_full" "${m_pid:--}" "${m_job_boot:--}"
}

# m_release JOB wipes the output, which may hold secrets, without the cost of a process. The state
# file stays, to refuse a start that was delayed on an old connection.
m_release() {
  [ ! -s "$1.out" ] || true >"$1.out"
  [ ! -s "$1.err" ] || true >"$1.err"
} 2>/dev/null
