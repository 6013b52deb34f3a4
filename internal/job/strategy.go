package job

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/suggest"
)

// Strategy says how a step is spread over devices.
type Strategy struct {
	Type string
	// Replicas counts those of one process. It is 0 when "tpu" should take as many as there are.
	Replicas int
	Device   string
	// ShardOptimizer gives each replica a share of the optimizer's state.
	ShardOptimizer bool
	Pos            Position
}

// strategyDefaults holds each strategy with the settings that it has unless the job gives others.
var strategyDefaults = []Strategy{
	{Type: "default", Replicas: 1, Device: "cpu"},
	{Type: "mirrored", Replicas: 2, Device: "cpu"},
	{Type: "central_storage", Replicas: 2, Device: "cpu"},
	{Type: "tpu", Device: "pjrt"},
	{Type: "multi_worker", Replicas: 1, Device: "cpu"},
}

// StrategyNames lists the values of strategy.type.
func StrategyNames() (names []string) {
	for _, s := range strategyDefaults {
		names = append(names, s.Type)
	}
	return names
}

// DeviceNames lists the values of strategy.device. An override may also give "pjrt:PATH".
var DeviceNames = []string{"cpu", "reference", "cuda", "pjrt"}

var strategySchema = schema{owner: "strategy", options: []abi.Option{
	{Name: "type", Type: abi.TypeString, Choices: StrategyNames()},
	{Name: "replicas", Type: abi.TypeInt, Min: new(1.0), Max: new(1024.0)},
	{Name: "device", Type: abi.TypeString, Default: "cpu"},
	{Name: "shard_optimizer", Type: abi.TypeBool, Default: false},
}}

func (r reader) strategy(n *node) error {
	n = n.longForm()
	options, err := strategySchema.bindMap(n, n.pos)
	if err != nil {
		return err
	}
	s := Strategy{
		Type: valueOf[string](options, "type"), Replicas: int(valueOf[int64](options, "replicas")),
		Device: valueOf[string](options, "device"), ShardOptimizer: valueOf[bool](options, "shard_optimizer"), Pos: n.pos,
	}
	switch {
	case s.Type == "default" && s.Replicas > 1:
		return n.get("replicas").pos.Errorf("the default strategy has one replica; for %d use the mirrored strategy", s.Replicas)
	case s.Type != "":
		s.Pos = n.get("type").pos
	case s.Replicas > 1:
		s.Type = "mirrored"
	default:
		s.Type = "default"
	}
	usual := strategyDefaults[slices.Index(StrategyNames(), s.Type)]
	if s.Replicas = cmp.Or(s.Replicas, usual.Replicas); n.get("device").isNull() {
		s.Device = usual.Device
	}
	// A native library runs outside the sandbox, so a job that someone else wrote must not choose one.
	switch device := n.get("device"); {
	case strings.HasPrefix(s.Device, "pjrt:") && device.pos.Line > 0:
		return device.pos.Errorf("a job file cannot name a native library; write `device: pjrt` and pass --device pjrt:PATH")
	case !strings.HasPrefix(s.Device, "pjrt:") && !slices.Contains(DeviceNames, s.Device):
		return device.pos.Errorf("unknown device %q%s", s.Device, suggest.Hint(s.Device, DeviceNames))
	}
	r.job.Strategy = s
	return nil
}
