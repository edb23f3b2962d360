variable "logins" {
  description = "The hosts, as [user@]host[:port] or ssh_config aliases."
  type        = list(string)
  nullable    = false
}

variable "triggers" {
  description = "Values, such as instance ids, whose change makes it wait again."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "timeout" {
  description = "How long to wait for a host."
  type        = string
  default     = "10m"
  nullable    = false
}

variable "key_files" {
  description = "Private keys to log in with. Without any key, the agent's and ssh_config's are used."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "private_key" {
  description = "The content of a private key."
  type        = string
  default     = ""
  sensitive   = true
  nullable    = false
}

variable "password" {
  description = "The login password."
  type        = string
  default     = ""
  sensitive   = true
  nullable    = false
}

variable "sudo" {
  description = "Also wait until sudo works, and run the checks as root."
  type        = bool
  default     = false
  nullable    = false
}

variable "sudo_password" {
  description = "The password for sudo."
  type        = string
  default     = ""
  sensitive   = true
  nullable    = false
}

variable "fallback" {
  description = "Logins to try after a host's own, such as root@:22."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "jump" {
  description = "Jump hosts, nearest first."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "known_hosts" {
  description = "A file to check and record host keys in. By default any key is accepted, and none is kept."
  type        = string
  default     = ""
  nullable    = false
}

variable "checks" {
  description = "Commands that must exit 0 on each host."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "skip" {
  description = "Built-in checks to switch off."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "strict_boot" {
  description = "Fail on cloud-init's warnings too, and on its errors however old."
  type        = bool
  default     = false
  nullable    = false
}

variable "extra_args" {
  description = "More arguments for muster wait."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "executable" {
  description = "The muster command."
  type        = string
  default     = "muster"
  nullable    = false
}
