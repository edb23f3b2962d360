package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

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

// maxGCELabels leaves room for muster's own among the 64 that Google allows.
const maxGCELabels = 56

func (c *GCE) check() []mistake {
	var found []mistake
	refuse := func(key, format string, args ...any) {
		found = append(found, mistake{key, fmt.Sprintf(format, args...)})
	}
	switch {
	case c.Image == "" && c.ImageFamily == "":
		refuse("", "gce needs image or image_family, such as image_family: debian-12")
	case c.Image != "" && c.ImageFamily != "":
		refuse("image_family", "give image or image_family, not both")
	}
	for _, zone := range c.Zone {
		if !IsGCEName(zone) || strings.Count(zone, "-") < 2 {
			refuse("zone", "%q is not a zone such as us-central1-a", zone)
		}
	}
	for _, tag := range c.NetworkTags {
		if !IsGCEName(tag) {
			refuse("network_tags", "%q is not a network tag, which takes %s", tag, GCENameRule)
		}
	}
	if c.DiskSize < 0 {
		refuse("disk_size", "the size cannot be negative")
	}
	if c.ExternalIP != nil && !*c.ExternalIP && c.Address == "external" {
		refuse("external_ip", "without an external address the instance needs address: internal or iap")
	}
	if url := c.StartupScriptURL; url != "" && !strings.HasPrefix(url, "gs://") && !strings.HasPrefix(url, "https://") && !strings.HasPrefix(url, "http://") {
		refuse("startup_script_url", "%q is not a gs:// or https:// address; a local file goes in startup_script", url)
	}
	if len(c.Labels) > maxGCELabels {
		refuse("labels", "%d labels are too many; beside muster's own there is room for %d", len(c.Labels), maxGCELabels)
	}
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		// A value with references is checked once they are known.
		value, _ := c.Labels[key].Render(func(string) (string, error) { return "", nil })
		if err := CheckGCELabel(key, value); err != nil {
			refuse("labels", "%v", err)
		}
	}
	repeats := map[string]bool{
		"startup-script":     c.StartupScript != Content{},
		"startup-script-url": c.StartupScriptURL != "",
		"enable-oslogin":     c.OSLogin != nil,
	}
	for _, key := range slices.Sorted(maps.Keys(c.Metadata)) {
		if key == "" || len(key) > 128 || strings.Trim(strings.ToLower(key), gceNameCharacters+"_") != "" {
			refuse("metadata", "%q is not a metadata key, which takes 1 to 128 letters, digits, - and _", key)
		}
		if repeats[key] {
			refuse("metadata", "%s is set twice: here, and by its own key under gce", key)
		}
	}
	return found
}

const gceNameCharacters = "abcdefghijklmnopqrstuvwxyz0123456789-"

// GCENameRule says what IsGCEName accepts.
const GCENameRule = "up to 63 lower-case letters, digits and dashes, with a letter first and no dash last"

// IsGCEName reports whether Google allows the name for a resource.
func IsGCEName(name string) bool {
	return name != "" && len(name) <= 63 && name[0] >= 'a' && !strings.HasSuffix(name, "-") && strings.Trim(name, gceNameCharacters) == ""
}

// CheckGCELabel refuses a label that Google does not allow, or that is muster's own.
func CheckGCELabel(key, value string) error {
	isLetter := func(r rune) bool { return unicode.In(r, unicode.Ll, unicode.Lo) }
	fits := func(text string) bool {
		return utf8.RuneCountInString(text) <= 63 && !strings.ContainsFunc(text, func(r rune) bool {
			return !isLetter(r) && !unicode.IsNumber(r) && r != '-' && r != '_'
		})
	}
	switch first, _ := utf8.DecodeRuneInString(key); {
	case strings.HasPrefix(key, "muster-"):
		return fmt.Errorf("the label %q is reserved, like all that start with muster-", key)
	case !isLetter(first) || !fits(key) || !fits(value):
		return fmt.Errorf("the label %q: %q does not fit: each part takes up to 63 lower-case letters, digits, - and _, and the name starts with a letter", key, value)
	}
	return nil
}
