"""Against moto, a local stand-in for AWS."""

import json
import sys

import boto3
import pytest

from tests.cluster.test_launch_files import written
from tests.commands import SCRIPTED, free_port, kill, listens, wait_for

pytestmark = pytest.mark.slow
REGION = "us-west-2"
BOOTSTRAP = """
import json, yaml
from ray.autoscaler._private.commands import _bootstrap_config
from ray.autoscaler._private.providers import _get_node_provider

config = _bootstrap_config(yaml.safe_load(open("cluster.yaml")), no_config_cache=True)
json.dump(config, open("bootstrapped.json", "w"))
provider = _get_node_provider(config["provider"], config["cluster_name"])
tags = {"ray-node-type": "worker", "ray-launch-config": "any"}
provider.terminate_nodes([*provider.create_node(config["available_node_types"]["worker"]["node_config"], tags, 1)])
"""


@pytest.fixture
def aws(work, monkeypatch):
    port = free_port()
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "mock",
        "AWS_SECRET_ACCESS_KEY": "mock",
        "AWS_EC2_METADATA_DISABLED": "true",
        "MOTO_IAM_LOAD_MANAGED_POLICIES": "true",
        "HOME": str(work.control),  # where Ray puts the key that it makes
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    work.spawn("moto_server", "--host", "127.0.0.1", "--port", port)
    wait_for(lambda: listens(port), "moto")
    work.endpoint = f"127.0.0.1:{port}"
    return lambda service: boto3.Session().client(service, REGION)


def test_rays_own_bootstrap_takes_the_ray_up_file_and_an_idle_worker_is_terminated(work, aws):
    image = aws("ec2").describe_images(Owners=["amazon"])["Images"][0]["ImageId"]  # moto resolves no ssm: name
    folder = written(work, "ray-up", "--ami", image, search=["--checkpoints", "s3://my-bucket/czsl"])
    roles = {"TemplateBody": (folder / "roles.yaml").read_text(), "Capabilities": ["CAPABILITY_NAMED_IAM"]}
    aws("cloudformation").create_stack(StackName="roles", **roles)
    work.finish(work.spawn(sys.executable, "-c", BOOTSTRAP, cwd=folder))

    allowed = {}
    for kind, node in json.loads((folder / "bootstrapped.json").read_text())["available_node_types"].items():
        assert node["node_config"]["ImageId"] == image
        profile = aws("iam").get_instance_profile(InstanceProfileName=node["node_config"]["IamInstanceProfile"]["Name"])
        role = profile["InstanceProfile"]["Roles"][0]["RoleName"]
        allowed[kind] = str(aws("iam").get_role_policy(RoleName=role, PolicyName="czsl")["PolicyDocument"])
    assert all("arn:aws:s3:::my-bucket/*" in policy for policy in allowed.values())
    assert ["iam:PassRole" in allowed[kind] for kind in ("head", "worker")] == [True, False]
    (reservation,) = aws("ec2").describe_instances()["Reservations"]
    assert reservation["Instances"][0]["State"]["Name"] == "terminated"
    assert written(work, "ray-up").joinpath("cluster.yaml").read_text().count('ImageId: "resolve:ssm:/aws/') == 2


def test_a_killed_search_goes_on_from_checkpoints_in_a_bucket(work, aws):
    def keys():
        return [entry["Key"] for entry in aws("s3").list_objects_v2(Bucket="bucket").get("Contents", [])]

    place = f"s3://bucket/czsl?endpoint_override={work.endpoint}&scheme=http&region={REGION}"
    search = ["search", *SCRIPTED, "--trials", 1, "--in-process", "--checkpoints", place, "--checkpoint-every", 0]
    assert "Cannot write" in work.run(*search, code=2).err
    aws("s3").create_bucket(Bucket="bucket", CreateBucketConfiguration={"LocationConstraint": REGION})
    work.hold_after(0)
    driver = work.start(*search)
    work.held()
    kill([driver])
    driver.wait()
    assert any(key.endswith(".pt") for key in keys())
    work.release()
    work.run(*search)
    assert [task for _, _, task in work.events()] == [0, 1, 1, 2, 3]
    assert not any(key.endswith(".pt") for key in keys())
