import timm
import torch

for name in ("local-dir:resnet", "resnet50.a1_in1k"):
    timm.create_model(name, pretrained=True).cuda()(torch.randn(64, 3, 224, 224, device="cuda")).sum().backward()
