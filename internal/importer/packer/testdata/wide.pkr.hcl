variable "env" { default = "prod" }
variable "user" { default = "admin" }
variable "size" {
  type    = number
  default = 30
}
variable "zones" { default = ["a", "b"] }
variable "subnet" { type = string }
variable "vpc" { default = "" }
variable "password" { sensitive = true }

locals {
  name = "app-${formatdate("YYYY-MM-DD", timestamp())}"
  tags = merge({ Env = upper(var.env) }, { Zones = join("+", var.zones) })
}

data "amazon-ami" "base" {
  filters = { name = "debian-12-*" }
  owners  = ["136693071363"]
}

source "amazon-ebs" "base" {
  region               = "eu-west-1"
  source_ami           = data.amazon-ami.base.id
  spot_instance_types  = ["m7i.large", "m6i.large"]
  spot_price           = "auto"
  subnet_id            = var.subnet
  vpc_id               = var.vpc
  ssh_interface        = "private_ip"
  ssh_username         = var.user
  ssh_bastion_host     = "gate.example.com"
  ssh_bastion_username = "me"
  ssh_timeout          = "20m"
  encrypt_boot         = true
  force_deregister     = true
  metadata_options { http_tokens = "required" }
  launch_block_device_mappings {
    device_name = "/dev/xvda"
    volume_size = var.size
  }
  dynamic "tag" {
    for_each = local.tags
    content {
      key   = tag.key
      value = tag.value
    }
  }
  run_tags = { Region = "{{ .BuildRegion }}" }
}

source "qemu" "local" {
  disk_image   = true
  iso_url      = "https://example.com/debian.qcow2"
  iso_checksum = sha256("")
  memory       = 2048
  ssh_username = var.user
  headless     = true
  cd_label     = "cidata"
  cd_content   = { "user-data" = "#cloud-config\npackages: [git]\n" }
}

build {
  source "amazon-ebs.base" {
    name     = "cloud"
    ami_name = "${local.name}-{{timestamp}}"
  }
  sources = ["source.qemu.local"]

  provisioner "shell" {
    inline = [
      "# don't mind ${var.user}",
      "adduser ${var.user} \"$(echo '${var.user}')\"",
      "login ${var.password} ${build.Host} $PACKER_BUILD_NAME",
    ]
    inline_shebang   = "/bin/bash -eu"
    valid_exit_codes = [0, 2]
    override = {
      local = { execute_command = "echo '${var.password}' | sudo -S sh -c '{{ .Vars }} {{ .Path }}'" }
    }
  }
  provisioner "shell" {
    only              = ["amazon-ebs.cloud"]
    inline            = ["sudo reboot"]
    expect_disconnect = true
    pause_after       = "1m"
  }
  provisioner "ansible" {
    except           = ["qemu.local"]
    playbook_file    = "site.yml"
    extra_arguments  = ["-vvv", "--extra-vars", "pass=${var.password} who='a b'", "-e", "@vars.yml"]
    ansible_env_vars = ["ANSIBLE_NOCOLOR=1"]
    use_proxy        = false
  }
  provisioner "ansible-local" {
    only            = ["qemu.local"]
    playbook_file   = "site.yml"
    command         = "PYTHONUNBUFFERED=1 sudo ansible-playbook"
    extra_arguments = ["--tags base", "--extra-vars \"a=1\""]
  }
  provisioner "chef-client" {
    only       = ["qemu.local"]
    server_url = "https://chef.example.com/organizations/shop"
    run_list   = ["role[web]"]
    json       = { nginx = { port = 80, user = var.user } }
  }
  provisioner "shell-local" {
    only    = ["qemu.local"]
    inline  = ["echo ${source.type}"]
    timeout = "90s"
  }
}
