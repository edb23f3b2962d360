variable "region" {
  type    = string
  default = "us-east-1"
}

variable "release" {
  type    = string
  default = "1.10"
}

variable "deploy_token" {
  type      = string
  default   = env("DEPLOY_TOKEN")
  sensitive = true
}

locals {
  stamp = regex_replace(timestamp(), "[- TZ:]", "")
  tags  = { Release = var.release, Team = "shop" }
}
