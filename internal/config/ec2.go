package config

import "time"

// EC2 describes instances on Amazon EC2.
type EC2 struct {
	Region          string          `yaml:"region" doc:"The region. The default comes from the AWS configuration."`
	Profile         string          `yaml:"profile" doc:"The profile in the AWS configuration."`
	Image           EC2Image        `yaml:"image" required:"true" doc:"An AMI id, or {name, owner}, or {ssm}."`
	Type            List            `yaml:"type" required:"true" doc:"One instance type, or several in order of preference."`
	Zone            List            `yaml:"zone" doc:"Availability zones, in order of preference."`
	Subnet          List            `yaml:"subnet" doc:"Subnet ids, in order of preference."`
	SecurityGroups  List            `yaml:"security_groups" doc:"Existing groups, by id or name. Without them muster makes one."`
	AllowFrom       List            `yaml:"allow_from" doc:"CIDRs that muster's group opens the login ports to. The default is your own address."`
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
