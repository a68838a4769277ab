import numpy
import torch


class Gram(torch.autograd.Function):
    @staticmethod
    def forward(context, x, scale):
        context.scale = scale
        context.save_for_backward(x)
        rows = x.detach().numpy()
        products = numpy.einsum("ik,jk->ij", rows, rows)  # BLAS's threads stall on a busy machine.
        return torch.from_numpy(numpy.tanh(products) * numpy.float32(scale))

    @staticmethod
    def backward(context, gradient):
        (x,) = context.saved_tensors
        product = numpy.einsum("ij,jk->ik", gradient.numpy(), x.detach().numpy())
        return torch.from_numpy(product * numpy.float32(context.scale)), None


class Double(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x * 2

    @staticmethod
    def backward(_, gradient):
        return gradient * 2


class Scale(torch.autograd.Function):
    boxed_grads_call = True  # From PyTorch 2.13, the gradients then come as one list.

    @staticmethod
    def forward(x, factor=3.0):
        result = torch.empty_like(x)
        numpy.multiply(x.detach().numpy(), factor, out=result.numpy())
        return result

    @staticmethod
    def setup_context(context, inputs, _):
        _, context.factor = inputs

    @staticmethod
    def backward(context, gradients):
        gradient = gradients[0] if isinstance(gradients, list) else gradients
        return Scale.forward(gradient, context.factor), None
