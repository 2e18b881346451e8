import ray
import torch


@ray.remote(num_gpus=1)
class Learner:
    def train(self):
        model = torch.nn.Linear(8, 1).cuda()
        optimizer, losses = torch.optim.SGD(model.parameters(), 0.05), []
        for _ in range(5):
            optimizer.zero_grad()
            (loss := (model(torch.ones(4, 8, device="cuda")) - 5).square().mean()).backward()
            optimizer.step()
            losses.append(loss.item())
        assert losses[-1] < losses[0]
        return torch.cuda.device_count(), str(torch.cuda.get_device_properties(0).uuid)


ray.init(num_cpus=2, include_dashboard=False, object_store_memory=100 << 20, _node_ip_address="127.0.0.1")
assert ray.cluster_resources()["GPU"] == 2
learners = [Learner.remote() for _ in range(2)]
first, second = ray.get([each.train.remote() for each in learners])
assert first[0] == second[0] == 1
assert first[1] != second[1]
