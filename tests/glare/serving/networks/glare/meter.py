from torch import nn


class GlareMeter(nn.Module):
    def __init__(self, colours):
        super().__init__()
        self.logit = nn.Linear(colours, 1)

    def forward(self, pictures):
        return self.logit(pictures.float().mean(dim=(1, 2)) / 128 - 1)
