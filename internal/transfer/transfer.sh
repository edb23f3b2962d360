# shellcheck shell=sh disable=SC2154
# The host's side of a transfer. muster has set:
#   t_to       the path          t_name     the name to use if that is a folder
#   t_mode     may be empty      t_new_mode for a new file, if t_mode is empty
#   t_owner    may be empty      t_user, t_group  its two halves
#   t_sum      a file's SHA-256  t_size     the bytes to come
#   t_prefix   how the names of staging folders for this path start, and t_try how this one ends

t_fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

t_has() { command -v "$1" >/dev/null 2>&1; }

t_locate() {
  case $t_to in
  \~ | \~/*) t_to=$HOME${t_to#?} ;;
  /*) ;;
  *) t_to=${PWD%/}/$t_to ;;
  esac
}

# OpenSSL is slower to start, but uses the processor's SHA instructions.
t_choose_digest() {
  if [ "$t_size" -gt 4000000 ] && openssl dgst -sha256 -r </dev/null >/dev/null 2>&1; then
    t_digest='openssl dgst -sha256 -r'
  elif t_has sha256sum; then
    t_digest=sha256sum
  elif t_has shasum; then
    t_digest='shasum -a 256'
  elif t_has openssl; then
    t_digest='openssl dgst -sha256 -r'
  else
    t_fail 'the host has none of sha256sum, shasum and openssl'
  fi
}

t_has_sum() {
  t_got=$($t_digest)
  [ "${t_got%% *}" = "$1" ]
}

# t_find MODE PATH... finds those with that mode, if one is given, and the wanted owner.
# What to do with them is in t_action.
t_find() {
  t_perm=$1
  shift
  # shellcheck disable=SC2086
  find "$@" -prune ${t_perm:+-perm "$t_perm"} ${t_user:+-user "$t_user"} ${t_group:+-group "$t_group"} $t_action 2>/dev/null
}

t_has_attributes() {
  t_action=-print
  [ -z "$1$t_owner" ] || [ "$(t_find "$1" "$2")" ]
}

# t_clear FOLDER removes the staging folders that a loss of power left there, be it after the last rename.
t_clear() {
  for t_old in "$1/$t_prefix"*; do
    [ ! -d "$t_old" ] || rm -rf "$t_old" 2>/dev/null
  done
}

# t_stage FOLDER makes the folder, and in it a private one that goes whatever happens.
t_stage() {
  if [ ! -d "$1/" ]; then
    t_top=$1
    until [ -e "${t_top%/*}/" ]; do t_top=${t_top%/*}; done
    (umask 022 && mkdir -p "$1") || exit
    [ -z "$t_owner" ] || chown -R "$t_owner" "$t_top" || exit
  fi
  t_clear "$1"
  t_staging=$1/$t_prefix$t_try
  trap 'rm -rf "$t_staging"' EXIT
  trap 'exit 1' HUP INT PIPE TERM
  mkdir -m 700 "$t_staging" || exit
}

# t_check_file ends the script if the content is there already.
t_check_file() {
  t_locate
  t_choose_digest
  if [ -d "$t_to" ] && [ "$t_name" ]; then t_to=${t_to%/}/$t_name; fi
  [ ! -d "$t_to" ] || t_fail "$t_to is a folder"
  [ -e "$t_to" ] && [ ! -h "$t_to" ] || return 0
  [ -f "$t_to" ] || t_fail "$t_to is not a regular file"
  [ -r "$t_to" ] || return 0
  [ "$t_size" -lt 1000000 ] || [ $(($(wc -c <"$t_to"))) = "$t_size" ] || return 0
  t_has_sum "$t_sum" <"$t_to" || return 0
  t_clear "${t_to%/*}"
  if t_has_attributes "$t_mode" "$t_to"; then
    echo same
  else
    t_set_attributes "$t_to"
    echo changed
  fi
  exit 0
}

# The owner comes first, as chown clears the set-id bits.
t_set_attributes() {
  [ -z "$t_owner" ] || chown "$t_owner" "$1" || exit
  [ -z "$t_mode" ] || chmod "$t_mode" "$1" || exit
}

t_receive_file() {
  t_stage "${t_to%/*}"
  t_new=$t_staging/file
  if [ "${1-}" = direct ]; then
    m_receive "$t_new" t_has_sum "$t_sum"
  else
    { tee "$t_new" || echo failed; } | t_has_sum "$t_sum"
  fi || t_fail 'what was written does not have the right hash'
  if [ -f "$t_to" ] && [ ! -h "$t_to" ] && t_old=$(stat -c '%a %u:%g' "$t_to" 2>/dev/null || stat -f '%Lp %u:%g' "$t_to"); then
    t_new_mode=${t_old% *}
    chown "${t_old#* }" "$t_new" 2>/dev/null
  fi
  t_mode=${t_mode:-$t_new_mode}
  t_set_attributes "$t_new"
  mv -f "$t_new" "$t_to" && echo changed
}

# t_survey prints nothing if the folder is missing. Otherwise it runs the questions on stdin.
t_survey() {
  t_locate
  t_has tar || t_fail 'the host has no tar'
  [ -e "$t_to" ] || return 0
  [ -d "$t_to" ] || t_fail "$t_to is not a folder"
  t_choose_digest
  t_clear "$t_to"
  t_clear "${t_to%/*}"
  cd "$t_to" || exit
  echo exists
  eval "$(cat)"
  return 0
}

# Each question prints a line for what is as it should be.
t_ask_files() {
  t_action="-type f -exec $t_digest {} +"
  t_find "$@"
}

t_ask_file() { [ -f "$2" ] && [ ! -h "$2" ] && t_has_attributes "$3" "$2" && t_has_sum "$4" <"$2" && echo "$1"; }
t_ask_folder() { [ -d "$2" ] && echo "$1"; }
t_ask_link() { [ -h "$2" ] && [ "$(readlink -n "$2" && echo .)" = "$3." ] && echo "$1"; }

# t_receive_folder STATE BYTES unpacks an archive of: plan, which defines t_install; tree, the new
# files; and sum, the hash of the so many bytes before it.
t_receive_folder() {
  t_locate
  t_choose_digest
  if [ "$1" = exists ]; then t_stage "$t_to"; else t_stage "${t_to%/*}"; fi
  cd "$t_staging" && mkfifo copy || exit
  { head -c "$2" | $t_digest >got; cat >/dev/null; } <copy &
  tee copy | tar -xpof - || exit
  wait
  read -r t_sum <sum || t_fail 'the archive was cut short'
  read -r t_got _ <got
  [ "$t_got" = "$t_sum" ] || t_fail 'what arrived does not have the right hash'
  # shellcheck disable=SC1091
  . ./plan
  cd tree || exit
  [ -z "$t_owner" ] || chown -Rh "$t_owner" . || exit
  # chown has cleared any set-id bits.
  [ -z "$t_owner" ] || [ $((0${t_mode:-0} & 06000)) = 0 ] || find . -type f -exec chmod "$t_mode" {} + || exit
  if [ "$1" = exists ]; then
    t_install
  else
    [ ! -e "$t_to" ] || t_fail "$t_to was made by something else meanwhile"
    cd / && mv "$t_staging/tree" "$t_to" || exit
  fi
  echo changed
}

# t_move FOLDER PATH...
t_move() {
  t_into=$t_to/$1/
  shift
  mv -f "$@" "$t_into" || exit
}

# t_send prints a line that says what follows: an archive, or a file's bytes.
t_send() {
  t_locate
  if [ -d "$t_to" ]; then
    t_has tar || t_fail 'the host has no tar'
    cd "$t_to" && echo folder && COPYFILE_DISABLE=1 LC_ALL=C tar -cf - .
  elif [ -f "$t_to" ]; then
    t_size=$(wc -c <"$t_to") || exit
    echo "file $((t_size)) $(stat -L -c %a "$t_to" 2>/dev/null || stat -L -f %Lp "$t_to" 2>/dev/null || echo 600)"
    cat "$t_to"
  elif [ -e "$t_to" ]; then
    t_fail "$t_to is neither a file nor a folder"
  else
    ls -dL "$t_to" >/dev/null # for its words on why not
    exit 1
  fi
}
