terraform {
  required_version = ">= 1.4"
}

locals {
  flags = concat(
    ["--timeout=${var.timeout}", "--sudo=${var.sudo}", "--strict-boot=${var.strict_boot}"],
    # A new machine may have an old one's address, so by default no key is remembered.
    ["--known-hosts=${coalesce(var.known_hosts, substr(abspath(path.root), 0, 1) == "/" ? "/dev/null" : "NUL")}"],
    [for file in var.key_files : "--identity=${file}"],
    [for login in var.fallback : "--fallback=${login}"],
    [for host in var.jump : "--jump=${host}"],
    [for check in var.skip : "--skip=${check}"],
    [for command in var.checks : "--check=${command}"],
    var.extra_args,
  )
}

resource "terraform_data" "ready" {
  input            = var.logins
  triggers_replace = [var.logins, var.triggers]

  # muster is the interpreter and the last login its "command", so no shell ever reads a value.
  provisioner "local-exec" {
    interpreter = length(var.logins) == 0 ? [var.executable] : concat(
      [var.executable, "wait"], local.flags, ["--"], slice(var.logins, 0, length(var.logins) - 1)
    )
    command = element(concat(["--version"], var.logins), length(var.logins))

    # A sensitive value here would hide all of muster's output, with the reason for a failure.
    # The environment is never shown, and muster prints none of it.
    environment = {
      for name, value in {
        MUSTER_PRIVATE_KEY   = nonsensitive(var.private_key)
        MUSTER_PASSWORD      = nonsensitive(var.password)
        MUSTER_SUDO_PASSWORD = nonsensitive(var.sudo_password)
      } : name => value if value != ""
    }
  }
}
