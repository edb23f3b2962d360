# shellcheck shell=sh
# Runs one job in a session of its own: wrapper FOLLOWER DIR COMMAND..., with cat's path as $0, the
# output files as descriptors 1 and 4, and the state file as 7.
#
# The job writes to pipes, since a program that opens /dev/stdout would truncate a file. The copiers
# outlive a signal to the whole group, so that the job's last words are kept.
m_copier=$0 m_follower=$1
shift
echo "pid $$" >&7
echo started >&8 || exit
trap '' HUP INT TERM
exec 8>&-
{
  {
    trap : HUP INT TERM
    if [ ! "$1" ] || CDPATH='' cd -- "$1"; then
      shift
      "$@" 7>&-
    else
      (exit 126)
    fi
    echo "exit $?" >&7
  } 2>&1 >&5 4>&- 5>&- | LC_ALL=C "$m_copier" >&4 5>&- || echo full >&7
} 5>&1 | LC_ALL=C "$m_copier" || echo full >&7
echo closed >&7
kill -s URG "$m_follower"
