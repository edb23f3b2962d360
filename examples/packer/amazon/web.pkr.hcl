packer {
  required_plugins {
    amazon = {
      source  = "github.com/hashicorp/amazon"
      version = "~> 1"
    }
  }
}

source "amazon-ebs" "web" {
  region        = var.region
  instance_type = "t3.micro"
  ssh_username  = "ubuntu"
  ami_name      = "web-${var.release}-${local.stamp}"
  tags          = local.tags
  run_tags      = { Name = "baking-${source.name}" }

  source_ami_filter {
    filters = {
      name                = "ubuntu/images/*ubuntu-noble-24.04-amd64-server-*"
      virtualization-type = "hvm"
    }
    owners      = ["099720109477"]
    most_recent = true
  }

  launch_block_device_mappings {
    device_name           = "/dev/sda1"
    volume_size           = 16
    volume_type           = "gp3"
    delete_on_termination = true
  }
}

build {
  sources = ["source.amazon-ebs.web"]

  provisioner "file" {
    source      = "${path.root}/site"
    destination = "/tmp/"
  }

  provisioner "shell" {
    script           = "${path.root}/install.sh"
    environment_vars = ["RELEASE=${var.release}", "TOKEN=${var.deploy_token}"]
    execute_command  = "sudo -S env {{ .Vars }} {{ .Path }}"
    max_retries      = 2
  }

  post-processor "manifest" {}
}
