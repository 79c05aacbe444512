# A CPU head and autoscaling GPU workers on AWS. Run `ray up cluster.yaml` in this folder; see docs/cluster.md.
# It passes Ray's validation, and has not been run on a real cloud.
cluster_name: kpce
auth_mode: token # `ray up` copies your ~/.ray/auth_token to every node.
max_workers: 9
upscaling_speed: 4.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  # Drivers, and the endpoint's ingress. The two instance profiles are yours to create.
  head:
    resources: {}
    node_config:
      InstanceType: m6i.2xlarge
      # Ray's default image is too old for torch.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: { Name: kpce-head }
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 256, VolumeType: gp3 }
  # On demand, since a training stops whenever any of its workers does. Jobs keep off the other role's nodes.
  train:
    min_workers: 0
    max_workers: 1
    resources: {}
    labels: { kpce-role: train }
    node_config:
      InstanceType: g5.12xlarge # 4 A10G
      BlockDeviceMappings: *disk
      ImageId: *image
      IamInstanceProfile: { Name: kpce-worker }
  complete:
    min_workers: 0
    max_workers: 8
    resources: {}
    labels: { kpce-role: complete }
    node_config:
      InstanceType: g5.2xlarge # 1 A10G
      InstanceMarketOptions: { MarketType: spot }
      BlockDeviceMappings: *disk
      ImageId: *image
      IamInstanceProfile: { Name: kpce-worker }

file_mounts:
  ~/kpce-ray/kpce_ray: ./kpce_ray
  ~/kpce-ray/pyproject.toml: ./pyproject.toml
  ~/kpce-ray/constraints.txt: ./constraints.txt
  ~/kpce-ray/README.md: ./README.md
  ~/kpce-ray/LICENSE: ./LICENSE
rsync_exclude: ["**/__pycache__"]

# Each list replaces one of Ray's defaults, which install a nightly build and open the dashboard to the network.
setup_commands:
  - test -d ~/uv || python3 -m pip install --target ~/uv uv==0.14.0
  - test -d ~/kpce-env || ~/uv/bin/uv venv --python 3.11.13 --seed ~/kpce-env
  - grep -q kpce-env ~/.bashrc || echo 'export PATH="$HOME/kpce-env/bin:$PATH"' >> ~/.bashrc
  - ~/kpce-env/bin/pip install --constraint ~/kpce-ray/constraints.txt torch==2.13.0
  - ~/kpce-env/bin/pip install --constraint ~/kpce-ray/constraints.txt ~/kpce-ray
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076
    --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
