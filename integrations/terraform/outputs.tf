output "logins" {
  description = "The logins that were given. Whatever uses this waits until every host is ready."
  value       = terraform_data.ready.output
}

output "id" {
  description = "A value that changes with each new wait."
  value       = terraform_data.ready.id
}
