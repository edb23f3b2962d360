package config

import "time"

// GCE describes instances on Google Compute Engine.
type GCE struct {
	Project          string          `yaml:"project" doc:"The project. The default comes from the credentials."`
	Credentials      string          `yaml:"credentials" path:"file" doc:"A credentials file, in place of the default credentials."`
	Zone             List            `yaml:"zone" required:"true" doc:"One zone, or several in order of preference."`
	Type             List            `yaml:"type" default:"e2-standard-2" doc:"One machine type, or several in order of preference."`
	Image            string          `yaml:"image" doc:"An image, by name or path."`
	ImageFamily      string          `yaml:"image_family" doc:"An image family. Its newest image is taken."`
	ImageProject     List            `yaml:"image_project" doc:"Where to look for the image. The default is your project, then the public ones."`
	DiskType         string          `yaml:"disk_type" doc:"The boot disk's type, such as pd-ssd."`
	DiskSize         int             `yaml:"disk_size" doc:"The boot disk's size in GB."`
	Network          string          `yaml:"network" doc:"The network, by name or path."`
	Subnet           string          `yaml:"subnet" doc:"The subnet, by name or path."`
	NetworkTags      List            `yaml:"network_tags" doc:"Network tags, for firewall rules."`
	Address          string          `yaml:"address" enum:"external,internal,iap" default:"external" doc:"How to reach the instance."`
	ExternalIP       *bool           `yaml:"external_ip" doc:"Whether the instance gets an external address. By default only if it is reached there."`
	ServiceAccount   string          `yaml:"service_account" doc:"A service account's email, or \"default\"."`
	Scopes           List            `yaml:"scopes" doc:"The service account's scopes."`
	Labels           map[string]Text `yaml:"labels" doc:"Labels for each instance."`
	Metadata         map[string]Text `yaml:"metadata" doc:"Instance metadata."`
	StartupScript    Content         `yaml:"startup_script" doc:"The startup script: a file, or {content: TEXT}."`
	StartupScriptURL string          `yaml:"startup_script_url" doc:"A gs:// or https:// address of the startup script."`
	Market           string          `yaml:"market" enum:"on-demand,spot,spot-or-on-demand,preemptible" default:"on-demand" doc:"How to pay."`
	OSLogin          *bool           `yaml:"os_login" doc:"Log in through OS Login. The default follows the project's metadata."`
	SettleTime       time.Duration   `yaml:"settle_time" default:"30s" doc:"How long Google's reads may lag behind a launch."`
}
