"""torchaudio's spectrogram and MFCCs, in a form that exports to ONNX."""

from torch import nn
from torchaudio import transforms

from deepsift.serving.networks.fourier import PowerSpectrogram


def decibel_spectrogram(fft: int, hop: int, range_db: int) -> nn.Module:
    return nn.Sequential(PowerSpectrogram(fft, hop), transforms.AmplitudeToDB(top_db=range_db))


def mfcc(sample_rate: int, fft: int, hop: int, mels: int, coefficients: int) -> nn.Module:
    network: nn.Module = transforms.MFCC(
        sample_rate, coefficients, log_mels=True, melkwargs={"n_fft": fft, "n_mels": mels}
    )
    network.set_submodule("MelSpectrogram.spectrogram", PowerSpectrogram(fft, hop))
    return network
