# Every provisioner writes what it saw to /tmp/out or to results/.
variable "host" { type = string }
variable "key" { type = string }
variable "word" { default = "two words" }
variable "token" {
  default   = env("TOKEN")
  sensitive = true
}

locals {
  parts = { for part in ["a", "b"] : part => format("%s-%02d", upper(part), length(part)) }
}

source "null" "oracle" {
  ssh_host             = var.host
  ssh_username         = "admin"
  ssh_private_key_file = var.key
}

build {
  sources = ["source.null.oracle"]

  provisioner "shell" {
    inline = ["mkdir /tmp/out", "echo ${source.type} ${source.name} ${build.User} {{ build_name }} >/tmp/out/log"]
  }
  provisioner "file" {
    content     = "${var.word}\n${jsonencode(local.parts)}\n"
    destination = "/tmp/out/content"
  }
  dynamic "provisioner" {
    for_each = local.parts
    labels   = ["shell"]
    content {
      inline = ["echo ${provisioner.key} ${provisioner.value} >>/tmp/out/log"]
    }
  }
  provisioner "shell" {
    inline_shebang = "/bin/bash"
    inline         = ["false", "echo $${BASH_VERSION:+bash} goes on >>/tmp/out/log"]
  }
  provisioner "shell" {
    env = { TOKEN = var.token }
    inline = [<<-EOT
      #!/bin/bash -e
      cat >>/tmp/out/log <<'END'
      	$HOME's tab
      END
      cksum <<<"$TOKEN" >>/tmp/out/log
    EOT
    ]
  }
  provisioner "shell" {
    max_retries = 2
    inline      = ["echo try >>/tmp/out/tries", "test $(wc -l </tmp/out/tries) = 2"]
  }
  provisioner "shell" {
    script          = "${path.root}/report.sh"
    env             = { GREETING = var.word }
    execute_command = "sudo -S sh -c '{{ .Vars }} {{ .Path }}'"
    override = {
      oracle = { execute_command = "sudo env {{ .Vars }} {{ .Path }} overridden" }
    }
  }
  provisioner "shell" {
    only   = ["null.oracle"]
    inline = ["echo last step >>/tmp/out/log"]
  }
  provisioner "file" {
    direction   = "download"
    source      = "/tmp/out/log"
    destination = "results/log"
  }
  provisioner "file" {
    direction   = "download"
    source      = "/tmp/out/content"
    destination = "results/renamed"
  }
  provisioner "shell-local" {
    inline = ["echo \"inline: $PACKER_BUILD_NAME\" >results/local"]
  }
  provisioner "shell-local" {
    script           = "local.sh"
    environment_vars = ["GREETING=${var.word}"]
  }
}
