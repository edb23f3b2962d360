# shellcheck shell=sh disable=SC2154
# Gathers evidence about the boot. muster does the judging.
#
# Each m_check_ function prints "@CHECK FINDING DETAIL", perhaps followed by evidence, and fails if
# the host has to be waited for. While it waits, it reads files and starts no process if it can help it.

m_say() { printf '\n@%s\n' "$*"; }
m_has_systemd() { [ -d /run/systemd/system ] && m_has systemctl; }
m_read() { cat "$@" || { [ "$m_uid" != 0 ] && sudo -n cat "$@"; }; }

# m_boot_age sets m_age to the seconds since init started, which in a container is not the uptime.
m_boot_age() {
  m_age=0
  read -r m_line _ </proc/uptime && m_age=${m_line%.*}
  read -r m_line </proc/1/stat || return 0
  # shellcheck disable=SC2086
  set -- ${m_line##*) }
  [ "$((${20} / 100))" -gt "$m_age" ] || m_age=$((m_age - ${20} / 100))
}

m_check_cloud_init() {
  if [ -e /run/cloud-init/result.json ]; then
    m_boot_age
    m_say cloud-init finished "$m_age"
    m_read /run/cloud-init/result.json /run/cloud-init/status.json
    return 0
  fi
  if [ -e /run/cloud-init/status.json ]; then
    m_say cloud-init running
    return 1
  fi
  m_line=
  read -r m_line </proc/cmdline
  if ! m_has cloud-init && [ ! -x /usr/local/bin/cloud-init ] && [ ! -e /run/cloud-init/enabled ]; then
    m_say cloud-init absent
  elif [ -e /run/cloud-init/disabled ] || [ -e /etc/cloud/cloud-init.disabled ] || [ "${m_line#*cloud-init=disabled}" != "$m_line" ]; then
    m_say cloud-init disabled
  else
    m_say cloud-init unstarted
    return 1
  fi
}

# m_cloud_init_prospects says whether a cloud-init that has no result will ever have one.
m_cloud_init_prospects() {
  m_boot_age
  m_line=
  m_has_systemd && m_line=$(systemctl is-system-running)
  if [ "$m_line" ] && [ "$m_line" != offline ] && [ "$m_line" != unknown ]; then
    m_value=$(systemctl is-active cloud-final.service)
    if [ "$m_value" = failed ]; then
      m_value=over
    else
      case $m_line:$m_value:$(systemctl list-jobs --no-legend) in
        initializing:* | starting:inactive:* | stopping:* | *:activating:* | *cloud-*) m_value=coming ;;
        *) m_value=over ;;
      esac
    fi
  else
    m_value=over
    for m_path in /run/cloud-init/enabled /run/cloud-init/status.json /etc/runlevels/*/cloud-final /etc/rc[2-5].d/S*cloud-final /etc/init/cloud-final.conf; do
      [ -e "$m_path" ] && [ "$m_age" -lt 3600 ] && m_value=coming
    done
  fi
  if [ "$m_value" = over ] && [ ! -e /run/cloud-init/result.json ] && ! m_cloud_init_process; then
    m_say cloud-init over "$m_age"
    [ ! -e /run/cloud-init/status.json ] || m_read /run/cloud-init/status.json
  fi
}

m_cloud_init_process() {
  for m_path in /proc/[0-9]*/comm; do
    read -r m_line <"$m_path" || continue
    case $m_line in cloud-init*)
      case $(tr '\0' ' ' <"${m_path%comm}cmdline") in '' | *' status'* | *hotplug*) ;; *) return 0 ;; esac ;;
    esac
  done
  return 1
}

m_check_startup_script() {
  if [ -e /run/muster/user-data.started ]; then
    if ! read -r m_line </run/muster/user-data.status && [ ! -s /run/muster/user-data.status ]; then
      m_say startup-script running "the user data script"
      return 1
    fi
    m_say startup-script exited "$m_line"
    return 0
  fi
  m_has_systemd || { m_say startup-script absent; return 0; }
  m_line=$(systemctl show -p LoadState -p ActiveState -p ExecMainExitTimestampMonotonic google-startup-scripts.service)
  case $m_line in
    '' | *LoadState=not-found* | *LoadState=masked*) m_say startup-script absent; return 0 ;;
    *ActiveState=activating*) m_say startup-script running "the startup script"; return 1 ;;
    *ActiveState=failed*) m_value=failed ;;
    *Monotonic=0*)
      # The unit is inactive both before it runs and after.
      case $(systemctl is-system-running):$(systemctl list-jobs --no-legend) in
        initializing:* | starting:* | *google-startup-scripts*) m_say startup-script queued; return 1 ;;
      esac
      # It may have run between those questions.
      case $(systemctl show -p ExecMainExitTimestampMonotonic google-startup-scripts.service) in
        *=0) m_say startup-script absent; return 0 ;;
      esac
      m_value=finished ;;
    *) m_value=finished ;;
  esac
  m_boot_age
  m_say startup-script "$m_value" "$m_age"
}

m_check_shutdown() {
  if [ -e /run/systemd/shutdown/scheduled ]; then
    m_key='' m_value=''
    while read -r m_line; do
      case $m_line in USEC=*) m_key=${m_line#*=} ;; MODE=*) m_value=${m_line#*=} ;; esac
    done </run/systemd/shutdown/scheduled
    m_key=${m_key%??????}
    m_key=$((${m_key:-0} - $(date +%s)))
    if [ "${m_value#dry-}" != "$m_value" ]; then
      :
    elif [ "$m_key" -gt "$1" ]; then
      m_say shutdown distant "$m_key"
    else
      m_say shutdown scheduled "${m_value:-shutdown}"
      return 1
    fi
  fi
  m_line='' m_value=''
  read -r m_line </run/nologin
  m_has_systemd && m_value=$(systemctl is-system-running)
  case $m_value:$m_line in
    stopping:* | *'going down'*) m_say shutdown begun; return 1 ;;
    initializing:*'booting up'* | starting:*'booting up'*) m_say shutdown booting; return 1 ;;
  esac
  if read -r m_key </run/shutdown.pid && [ -d "/proc/$m_key" ]; then
    m_say shutdown scheduled shutdown
    return 1
  fi
  # cloud-init's power_state module leaves a child that reboots once cloud-init has reported "done".
  [ -e /var/lib/cloud/instance/sem/config_power_state_change ] || return 0
  m_boot_age
  [ "$m_age" -lt 3600 ] && m_cloud_init_process || return 0
  m_say shutdown possible
  return 1
}

# A session keeps the groups and the environment that it logged in with.
m_check_login() {
  m_value=
  while read -r m_line; do
    case ,${m_line##*:}, in *",$1,"*) m_value="$m_value ${m_line%%:*}" ;; esac
  done </etc/group
  while read -r m_line; do m_value="$m_value $m_line"; done </etc/environment
  [ "${m_login-$m_value}" = "$m_value" ] || m_say login stale
  m_login=$m_value
}
