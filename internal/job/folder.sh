# shellcheck shell=sh disable=SC2154,SC3067
# Makes and removes the private folders that jobs keep their files in.

# muster's files are private and writable whatever the user's umask is. All else keeps that.
[ "$m_umask" ] || m_umask=$(umask)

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
}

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
