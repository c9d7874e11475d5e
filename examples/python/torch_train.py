"""Trains a small network to tell two spirals apart. An ordinary PyTorch script, for CUDA.

python -m farshore.torch examples/python/torch_train.py
"""

import torch
from torch import nn

torch.manual_seed(0)
labels = torch.arange(512, device="cuda") % 2
radius = 0.2 + torch.rand(512, device="cuda")
angle = 5 * radius + torch.pi * labels
points = torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1)

model = nn.Sequential(nn.Linear(2, 64), nn.GELU(), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 2))
model.cuda()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

for step in range(201):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(points), labels)
    loss.backward()
    optimizer.step()
    # Only a read waits for the GPU.
    if step % 50 == 0:
        print(f"step {step}: loss {loss.item():.4f}")

accuracy = (model(points).argmax(1) == labels).float().mean()
print(f"accuracy {accuracy.item():.2f} on {torch.cuda.get_device_name()}")
