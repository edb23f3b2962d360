package config

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// EC2 describes instances on Amazon EC2.
type EC2 struct {
	Region          string          `yaml:"region" doc:"The region. The default comes from the AWS configuration."`
	Profile         string          `yaml:"profile" doc:"The profile in the AWS configuration."`
	Image           EC2Image        `yaml:"image" required:"true" doc:"An AMI id, or {name, owner}, or {ssm}."`
	Type            List            `yaml:"type" required:"true" doc:"One instance type, or several in order of preference."`
	Zone            List            `yaml:"zone" doc:"Availability zones, in order of preference."`
	Subnet          List            `yaml:"subnet" doc:"Subnet ids, in order of preference."`
	SecurityGroups  List            `yaml:"security_groups" doc:"Existing groups, by id or name. Without them muster makes one."`
	AllowFrom       List            `yaml:"allow_from" doc:"CIDRs that muster's group opens the login ports to. The default is your own address, unless security_groups is given."`
	KeyPair         string          `yaml:"key_pair" doc:"An existing key pair. Without it muster makes one."`
	InstanceProfile string          `yaml:"instance_profile" doc:"An IAM instance profile, by name or ARN."`
	Market          string          `yaml:"market" enum:"on-demand,spot,spot-or-on-demand" default:"on-demand" doc:"How to pay."`
	MaxPrice        string          `yaml:"max_price" doc:"The highest spot price, in dollars an hour."`
	Address         string          `yaml:"address" enum:"public,private,public-dns,private-dns,ipv6,ssm" default:"public" doc:"How to reach the instance."`
	PublicIP        *bool           `yaml:"public_ip" doc:"Whether to ask for a public address, whatever the subnet's default."`
	PrivateIP       string          `yaml:"private_ip" doc:"A fixed private address, for a single machine."`
	ElasticIP       List            `yaml:"elastic_ip" doc:"\"new\", or one existing address or allocation id for each machine."`
	PlacementGroup  string          `yaml:"placement_group" doc:"An existing placement group."`
	Tenancy         string          `yaml:"tenancy" enum:"default,dedicated" doc:"Whether the hardware is shared."`
	CPUCredits      string          `yaml:"cpu_credits" enum:"standard,unlimited" doc:"The credit option of a burstable type."`
	EBSOptimized    bool            `yaml:"ebs_optimized" doc:"Ask for EBS optimization."`
	IMDS            string          `yaml:"imds" enum:"v2,v1,off" default:"v2" doc:"The metadata service: v1 allows both versions."`
	Volumes         []EC2Volume     `yaml:"volumes" doc:"EBS and instance-store volumes. One without a device is the root volume."`
	Tags            map[string]Text `yaml:"tags" doc:"Tags for each instance."`
	VolumeTags      map[string]Text `yaml:"volume_tags" doc:"Tags for its volumes."`
	HostKey         string          `yaml:"host_key" enum:"user-data,console" default:"user-data" doc:"How muster learns the host key. An image without cloud-init needs console."`
	SettleTime      time.Duration   `yaml:"settle_time" default:"30s" doc:"How long EC2's reads may lag behind a launch."`
}

// EC2Image is written as an AMI id, or as a mapping.
type EC2Image struct {
	ID      string            `yaml:"id" doc:"An AMI id."`
	Name    string            `yaml:"name" doc:"A name pattern. The newest match is taken."`
	Owner   List              `yaml:"owner" doc:"The accounts that a named image may come from."`
	Filters map[string]string `yaml:"filters" doc:"More filters of DescribeImages."`
	SSM     string            `yaml:"ssm" doc:"An SSM parameter that holds the id."`
}

// EC2Volume is one block device. Every volume is deleted with its instance.
type EC2Volume struct {
	Device     string `yaml:"device" doc:"The device name, such as /dev/sdf."`
	Size       int    `yaml:"size" doc:"GiB."`
	Type       string `yaml:"type" doc:"The volume type, such as gp3."`
	IOPS       int    `yaml:"iops" doc:"Provisioned IOPS."`
	Throughput int    `yaml:"throughput" doc:"MiB a second."`
	Snapshot   string `yaml:"snapshot" doc:"A snapshot to start from."`
	Encrypted  bool   `yaml:"encrypted" doc:"Encrypt the volume."`
	KMSKey     string `yaml:"kms_key" doc:"The key to encrypt with."`
	Ephemeral  string `yaml:"ephemeral" doc:"An instance-store volume, such as ephemeral0, in place of EBS."`
}

// maxEC2Tags leaves room for muster's own among the 50 that EC2 allows.
const maxEC2Tags = 40

func (c *EC2) check() []mistake {
	var found []mistake
	refuse := func(key, format string, args ...any) {
		found = append(found, mistake{key, fmt.Sprintf(format, args...)})
	}
	for _, subnet := range c.Subnet {
		if !strings.HasPrefix(subnet, "subnet-") {
			refuse("subnet", "%q is not a subnet id, which starts with subnet-", subnet)
		}
	}
	for _, cidr := range c.AllowFrom {
		if _, err := netip.ParsePrefix(cidr); err != nil {
			refuse("allow_from", "%q is not a CIDR such as 203.0.113.7/32", cidr)
		}
	}
	if c.MaxPrice != "" {
		if price, err := strconv.ParseFloat(c.MaxPrice, 64); err != nil || !(price > 0) {
			refuse("max_price", "%q is not a price in dollars an hour, such as 0.05", c.MaxPrice)
		}
		if !strings.HasPrefix(c.Market, "spot") {
			refuse("max_price", "max_price needs market: spot or spot-or-on-demand")
		}
	}
	if address, err := netip.ParseAddr(c.PrivateIP); c.PrivateIP != "" && (err != nil || !address.Is4()) {
		refuse("private_ip", "%q is not an IPv4 address", c.PrivateIP)
	}
	for _, elastic := range c.ElasticIP {
		_, err := netip.ParseAddr(elastic)
		switch {
		case elastic == "new" && len(c.ElasticIP) > 1:
			refuse("elastic_ip", `"new" stands alone: it gives every machine an address`)
		case elastic != "new" && err != nil && !strings.HasPrefix(elastic, "eipalloc-"):
			refuse("elastic_ip", `%q is not "new", an address or an allocation id`, elastic)
		}
	}
	if c.PublicIP != nil && !*c.PublicIP && len(c.ElasticIP) == 0 && strings.HasPrefix(c.Address, "public") {
		refuse("public_ip", "without a public address the instance needs address: private, ipv6 or ssm")
	}
	if c.IMDS == "off" && c.HostKey != "console" {
		refuse("imds", "cloud-init reads keys and user data from the metadata service, so imds: off needs host_key: console and an image that already holds your key")
	}
	devices := map[string]bool{}
	for _, volume := range c.Volumes {
		if devices[volume.Device] {
			refuse("volumes", "two volumes have the device %q; one without a device is the root volume", volume.Device)
		}
		devices[volume.Device] = true
	}
	found = append(found, checkEC2Tags("tags", c.Tags)...)
	return append(found, checkEC2Tags("volume_tags", c.VolumeTags)...)
}

func checkEC2Tags(key string, tags map[string]Text) []mistake {
	var found []mistake
	if len(tags) > maxEC2Tags {
		found = append(found, mistake{key, fmt.Sprintf("%d tags are too many; beside muster's own there is room for %d", len(tags), maxEC2Tags)})
	}
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		switch lower := strings.ToLower(name); {
		case strings.HasPrefix(lower, "aws:"), strings.HasPrefix(lower, "muster:"):
			found = append(found, mistake{key, fmt.Sprintf("the tag %q is reserved, like all that start with aws: or muster:", name)})
		case name == "" || utf8.RuneCountInString(name) > 128 || utf8.RuneCountInString(string(tags[name])) > 256:
			found = append(found, mistake{key, fmt.Sprintf("the tag %q does not fit: a name takes 1 to 128 characters, and a value up to 256", name)})
		}
		for _, reference := range tags[name].References() {
			if !slices.Contains([]string{"host.name", "host.index", "host.group"}, reference) {
				found = append(found, mistake{key, fmt.Sprintf("the tag %q uses %s; tags may use only host.name, host.index and host.group", name, reference)})
			}
		}
	}
	return found
}

func (c *EC2Image) check() []mistake {
	search := c.Name != "" || len(c.Filters) > 0
	switch {
	case c.ID == "" && c.SSM == "" && !search, c.ID != "" && c.SSM != "", search && (c.ID != "" || c.SSM != ""):
		return []mistake{{"", "an image is exactly one of: an id, {name, owner}, or {ssm}"}}
	case c.ID != "" && !strings.HasPrefix(c.ID, "ami-"):
		return []mistake{{"", fmt.Sprintf("%q is not an AMI id; write {name: PATTERN, owner: ACCOUNT} to search, or {ssm: PARAMETER}", c.ID)}}
	case search && len(c.Owner) == 0:
		return []mistake{{"", "a search for an image needs an owner, since anyone can publish an image of any name"}}
	}
	return nil
}

func (c *EC2Volume) check() []mistake {
	switch {
	case c.Ephemeral != "" && c.Device == "":
		return []mistake{{"ephemeral", "an instance-store volume needs a device"}}
	case c.Ephemeral != "" && *c != (EC2Volume{Device: c.Device, Ephemeral: c.Ephemeral}):
		return []mistake{{"ephemeral", "an instance-store volume takes only a device; the instance type decides the rest"}}
	case min(c.Size, c.IOPS, c.Throughput) < 0 || max(c.Size, c.IOPS, c.Throughput) > 1<<20:
		return []mistake{{"", "size, iops and throughput must be between 0 and 1048576"}}
	}
	return nil
}
